# A small residual network on Fashion-MNIST, to measure algorithms against. See fashion_mnist_algorithms.yaml.
model:
  layers:
    width: 16
    net:
      - conv2d: {out: width, bias: false}
      - batch_norm
      - relu
      - conv2d: {out: 2*width, stride: 2, bias: false}
      - batch_norm
      - relu
      - conv2d: {out: 4*width, stride: 2, bias: false}
      - batch_norm
      - relu
      - residual:
          - conv2d: {out: input, bias: false}
          - batch_norm
      - relu
      - global_avg_pool
      - linear+head: outputs
train_dataset: fashion_mnist
val_dataset: fashion_mnist
optimizer:
  adamw: {lr: 1.0e-2, weight_decay: 0.05}
schedulers:
  cosine_decay_with_warmup: {t_warmup: 0.1dur}
train_batch_size: 128
eval_batch_size: 250
max_duration: 1404ba  # Three epochs.
precision: fp32
seed: 1
output_dir: runs
