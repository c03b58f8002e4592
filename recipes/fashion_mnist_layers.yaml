# A convolutional network on Fashion-MNIST, written in the recipe. `--width 16` makes it four times as cheap.
model:
  layers:
    width: 32
    depth: 1
    net:
      - conv2d: {out: width, bias: false}
      - batch_norm
      - relu
      - max_pool: 2
      - conv2d: {out: 2*width, bias: false}
      - batch_norm
      - relu
      - repeat:
          - residual:
              - conv2d: {out: input, bias: false}
              - batch_norm
          - relu
      - max_pool: 2
      - conv2d: {out: 4*width, bias: false}
      - batch_norm
      - relu
      - max_pool: 2
      - flatten
      - dropout: 0.3
      - linear+head: outputs
train_dataset: fashion_mnist
val_dataset: fashion_mnist
optimizer:
  adamw: {lr: 3.0e-3, weight_decay: 0.05}
schedulers:
  cosine_decay_with_warmup: {t_warmup: 1ep}
train_batch_size: 128
eval_batch_size: 250
max_duration: 8ep
precision: fp32
seed: 1
output_dir: runs
