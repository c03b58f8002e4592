# Fine-tunes BERT-base to tell good film reviews from bad ones.
#
# It takes GLUE's SST-2 from the Hugging Face Hub. With `--datadir FOLDER` it reads train.tsv and dev.tsv from there.
# docs/performance.md has the result.
model:
  bert_classification: {pretrained_model_name: google-bert/bert-base-uncased}
train_dataset:
  glue: {task: sst2, max_seq_length: 128}
val_dataset:
  glue: {task: sst2, max_seq_length: 128}
optimizer:
  adamw: {lr: 3.0e-5, weight_decay: 0.01}
schedulers:
  linear_decay_with_warmup: {t_warmup: 0.06dur}
grad_clip_norm: 1
train_batch_size: 16
max_duration: 1ep
precision: fp32
seed: 1
output_dir: runs
