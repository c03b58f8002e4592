# Sorts a bank's customer queries into 77 intents.
#
# Name the folder of BANKING77's train.csv and test.csv (Casanueva and others, 2020) with `--datadir FOLDER`.
# docs/performance.md has the result.
model:
  from_pretrained: {name: sentence-transformers/all-MiniLM-L6-v2}
train_dataset:
  table: {path: train.csv, text: text, target: category}
val_dataset:
  table: {path: test.csv}
optimizer:
  adamw: {lr: 4.0e-4, weight_decay: 0}
schedulers:
  linear_decay_with_warmup: {t_warmup: 0.1dur}
grad_clip_norm: 1
train_batch_size: 32
eval_batch_size: 64
max_duration: 3ep
precision: fp32
seed: 1
output_dir: runs
