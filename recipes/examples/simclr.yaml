# Learns an embedding from a folder of images without labels. docs/own-loss.md makes simclr.pt2.
objective: own_loss
model:
  exported: {path: simclr.pt2}
train_dataset:
  image_folder: {path: photos, crop_size: 32, views: 2, random_crop: 0.3, flip: true, brightness: 0.4, saturation: 0.4}
val_fraction: 0.2
optimizer:
  adamw: {lr: 0.003}
train_batch_size: 32
max_duration: 10ep
precision: fp32
seed: 1
output_dir: runs
