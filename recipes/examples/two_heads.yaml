# Predicts a class and a number from one table. docs/own-loss.md makes two_heads.pt2.
objective:
  multi_head:
    heads:
      - {target: town, objective: classification, weight: 0.5}
      - {target: price, objective: {regression: {loss: huber}}}
model:
  exported: {path: two_heads.pt2}
train_dataset:
  table: {path: sales.csv}
val_fraction: 0.2
optimizer:
  adamw: {lr: 0.003}
train_batch_size: 16
max_duration: 10ep
precision: fp32
seed: 1
output_dir: runs
