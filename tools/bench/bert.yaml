model: {bert_classification: {pretrained_model_name: google-bert/bert-base-uncased, use_pretrained: true}}
train_dataset: {table: {path: data/sst2/train.tsv, text: column_1, target: column_2, seq_len: 128}}
optimizer: {adamw: {lr: 3.0e-5, weight_decay: 0.01}}
train_batch_size: 16
max_duration: 6ba
precision: fp32
seed: 1
save_folder: None
