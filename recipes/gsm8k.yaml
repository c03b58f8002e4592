# Teaches a small chat model to answer school maths problems in the style of GSM8K (Cobbe and others, 2021).
# Give it a file of that set, with the fields `question` and `answer`:
#     trainctl fit recipes/gsm8k.yaml train_dataset.path=gsm8k/test.jsonl
# docs/chat.md has the loss before and after.

train_dataset:
  text: {path: gsm8k/test.jsonl, seq_len: 512}
val_fraction: 0.1

model:
  from_pretrained: {name: HuggingFaceTB/SmolLM2-135M-Instruct}
lora: {rank: 16}

optimizer:
  adamw: {lr: 0.0005, weight_decay: 0}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.05dur}
train_batch_size: 4
max_duration: 60ba
grad_clip_norm: 1
precision: fp32
seed: 17
output_dir: runs
