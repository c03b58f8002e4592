model:
  llama:
    model_config: {num_hidden_layers: 6, hidden_size: 576, intermediate_size: 1536, num_attention_heads: 9, num_key_value_heads: 3}
train_dataset: {text: {path: data/tinyshakespeare.txt, tokenizer: bytes, seq_len: 128}}
optimizer: {adamw: {lr: 1.0e-4, weight_decay: 0.01}}
train_batch_size: 4
max_duration: 5ba
precision: fp32
seed: 1
save_folder: None
