# A small GPT that learns a text character by character: nanoGPT's run for a CPU.
#
#     trainctl fit recipes/shakespeare.yaml --path tinyshakespeare.txt
#
# That text is data/tinyshakespeare/input.txt in Andrej Karpathy's char-rnn. docs/performance.md has the result.
model:
  gpt2:
    model_config: {n_layer: 4, n_head: 4, n_embd: 128, n_positions: 64, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}
train_dataset:
  text: {path: tinyshakespeare.txt, tokenizer: chars, seq_len: 64}
val_fraction: 0.1
optimizer:
  adamw: {lr: 2.0e-3, betas: [0.9, 0.99], weight_decay: 0.1}
param_groups:
  - {params: ["*.bias", "*.ln_*"], weight_decay: 0}
schedulers:
  cosine_decay_with_warmup: {t_warmup: 0.05dur, alpha_f: 0.1}
grad_clip_norm: 1
train_batch_size: 12
eval_batch_size: 64
max_duration: 2000ba
validate_every_n_epochs: 0
validate_every_n_batches: 500
precision: fp32
seed: 1
output_dir: runs
