# Stop after five epochs without a gain in accuracy, and keep the best checkpoint beside the newest.
callbacks:
  early_stopper: {monitor: Accuracy, patience: 5ep}
save_best_metric: Accuracy
