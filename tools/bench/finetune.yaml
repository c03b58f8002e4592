model: {gpt2: {pretrained_model_name: distilbert/distilgpt2, use_pretrained: true}}
train_dataset: {text: {path: data/tinyshakespeare.txt, seq_len: 128}}
optimizer: {adamw: {lr: 1.0e-4, weight_decay: 0.01}}
train_batch_size: 4
max_duration: 5ba
precision: fp32
seed: 1
save_folder: None
