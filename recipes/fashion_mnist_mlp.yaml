# An MLP on Fashion-MNIST, which is downloaded once. To use files that you have, add --datadir FOLDER.
model:
  mlp: {hidden: [512, 256], dropout: 0.2}
train_dataset: fashion_mnist
val_dataset: fashion_mnist
optimizer:
  adamw: {lr: 2.0e-3, weight_decay: 0.05}
schedulers:
  cosine_decay_with_warmup: {t_warmup: 1ep}
train_batch_size: 128
eval_batch_size: 1000
max_duration: 15ep
precision: fp32
seed: 1
output_dir: runs
