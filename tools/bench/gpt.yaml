model:
  gpt2:
    model_config: {n_layer: 4, n_head: 4, n_embd: 128, n_positions: 64, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0}
train_dataset: {text: {path: data/tinyshakespeare.txt, tokenizer: bytes, seq_len: 64}}
optimizer: {adamw: {lr: 1.0e-3, weight_decay: 0.01}}
grad_clip_norm: 1.0
train_batch_size: 12
max_duration: 100ba
precision: fp32
seed: 1
save_folder: None
