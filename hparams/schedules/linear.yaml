# Warm up for a twentieth of the run, then fall along a line.
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.05dur}
