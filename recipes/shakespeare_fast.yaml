# The loss of nanoGPT's run for a CPU, 1.88, from a ninth of the weights and a third of the characters.
#
#     trainctl fit recipes/shakespeare_fast.yaml --path tinyshakespeare.txt
#
# The text, the held-out tenth and the context are those of shakespeare.yaml. Rotary positions, a gated MLP and Muon
# make the difference. docs/performance.md has its time.
model:
  llama:
    model_config:
      num_hidden_layers: 2
      num_attention_heads: 2
      hidden_size: 64
      intermediate_size: 128
      max_position_embeddings: 64
train_dataset:
  text: {path: tinyshakespeare.txt, tokenizer: chars, seq_len: 64}
val_fraction: 0.1
optimizer:
  muon: {lr: 0.02, momentum: 0.9, weight_decay: 0, adamw_lr_ratio: 1}
schedulers:
  polynomial: {power: 0.6}  # Stays high for longer than a straight line does.
train_batch_size: 16
eval_batch_size: 64
max_duration: 500ba
validate_every_n_epochs: 0
validate_every_n_batches: 500
precision: fp32
seed: 1
output_dir: runs
