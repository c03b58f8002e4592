# Warm up for a twentieth of the run, then fall along a cosine. It fits a run of any length.
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.05dur}
