# Fashion-MNIST to 93% in three epochs, in the manner of Keller Jordan's airbench. docs/performance.md has its time.
#
# Pooling comes before the norm, which then has a quarter of the values to pass over. Two convolutions are not padded,
# so that their outputs are 12 and 4 pixels wide, and fill Winograd's tiles of 4 by 4.
model:
  layers:
    width: 32
    net:
      - conv2d: {out: width, bias: false}
      - max_pool: 2
      - batch_norm
      - relu
      - conv2d: {out: width, bias: false}
      - batch_norm
      - relu
      - conv2d: {out: 2*width, padding: 0, bias: false}
      - max_pool: 2
      - batch_norm
      - relu
      - conv2d: {out: 2*width, bias: false}
      - batch_norm
      - relu
      - conv2d: {out: 4*width, padding: 0, bias: false}
      - max_pool: 2
      - batch_norm
      - relu
      - flatten
      - linear: {out: 4*width, bias: false}
      - batch_norm
      - relu
      - linear+head: outputs
train_dataset: fashion_mnist
val_dataset: fashion_mnist
optimizer:
  muon: {lr: 0.06, momentum: 0.85, weight_decay: 0.02}
schedulers: linear_decay
algorithms:
  label_smoothing: {smoothing: 0.1}
train_batch_size: 256
eval_batch_size: 250
max_duration: 3ep
validate_every_n_epochs: 3
precision: fp32
seed: 1
output_dir: runs
