model: {resnet: {model_name: resnet50}}
train_dataset: {synthetic: {shape: [3, 128, 128], num_classes: 10, num_samples: 256}}
optimizer: {sgd: {lr: 1.0e-3, momentum: 0.9, weight_decay: 1.0e-4}}
train_batch_size: 16
max_duration: 5ba
precision: fp32
seed: 1
save_folder: None
