model: {llama: {pretrained_model_name: HuggingFaceTB/SmolLM2-135M-Instruct, use_pretrained: true}}
lora: {rank: 8}
train_dataset: {text: {path: data/tinyshakespeare.txt, seq_len: 256}}
optimizer: {adamw: {lr: 1.0e-4, weight_decay: 0.01}}
train_batch_size: 2
max_duration: 6ba
precision: fp32
seed: 1
save_folder: None
