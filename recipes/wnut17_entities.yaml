# Finds people, places, products and other names in posts from social media.
#
# Name the folder of WNUT 17's train.conll and dev.conll (Derczynski and others, 2017) with `--datadir FOLDER`.
# docs/performance.md has the result.
objective: token_classification
model:
  from_pretrained: {name: distilbert/distilbert-base-uncased}
train_dataset:
  tagged_text: {path: train.conll}
val_dataset:
  tagged_text: {path: dev.conll}
optimizer:
  adamw: {lr: 1.0e-4, weight_decay: 0}
schedulers:
  linear_decay_with_warmup: {t_warmup: 0.1dur}
grad_clip_norm: 1
train_batch_size: 16
eval_batch_size: 64
max_duration: 2ep
precision: fp32
seed: 1
output_dir: runs
