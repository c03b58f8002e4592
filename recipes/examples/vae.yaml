# A VAE on an array of 8 by 8 images without labels. docs/own-loss.md makes vae.pt2.
objective: own_loss
model:
  exported: {path: vae.pt2}
train_dataset:
  tensors: {path: pixels.npy}
val_fraction: 0.2
optimizer:
  adamw: {lr: 0.003}
train_batch_size: 32
max_duration: 10ep
precision: fp32
seed: 1
output_dir: runs
