model: {exported: {path: encoder.pt2}}  # speed.py makes it.
train_dataset: {synthetic: {shape: [64, 128], num_classes: 10, num_samples: 512}}
optimizer: {adamw: {lr: 1.0e-4, weight_decay: 0.01}}
train_batch_size: 32
max_duration: 20ba
precision: fp32
seed: 1
save_folder: None
