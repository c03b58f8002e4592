# In the second half of the run, freeze layer after layer.
algorithms:
  layer_freezing: {freeze_start: 0.5, freeze_level: 1.0}
