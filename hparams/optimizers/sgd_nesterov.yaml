# A common start for convolutional networks at batch sizes near 128.
optimizer:
  sgd: {lr: 0.05, momentum: 0.9, nesterov: true, weight_decay: 5.0e-4}
