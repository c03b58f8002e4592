model:
  layers:
    net:
      - conv2d: {out: 21, kernel: 5}
      - batch_norm
      - relu
      - max_pool: 2
      - conv2d: 43
      - batch_norm
      - relu
      - max_pool: 2
      - flatten
      - linear: 171
      - layer_norm
      - gelu
      - dropout: 0.1
      - linear: outputs
train_dataset: {synthetic: {shape: [3, 37, 29], num_classes: 13, num_samples: 2048}}
optimizer: {adamw: {lr: 1.0e-4, weight_decay: 0.01}}
train_batch_size: 50
max_duration: 100ba
precision: fp32
seed: 1
save_folder: None
