# A small network on the built-in handwritten digits. It needs no download.
model:
  mlp: {hidden: [128, 64], dropout: 0.1}
train_dataset: digits
val_dataset: digits
optimizer:
  adamw: {lr: 1.0e-2}
schedulers:
  cosine_decay_with_warmup: {t_warmup: 1ep}
train_batch_size: 32
max_duration: 15ep
precision: fp32
seed: 1
output_dir: runs
