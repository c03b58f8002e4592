# A small network that learns the digits from their labels and from the run named teacher.
objective:
  distillation: {teacher: runs/teacher, temperature: 4, weight: 0.7}
model:
  mlp: {hidden: [16]}
train_dataset: digits
val_dataset: digits
optimizer:
  adamw: {lr: 0.01}
train_batch_size: 32
max_duration: 15ep
precision: fp32
seed: 1
output_dir: runs
