# Normalise 32 samples at a time.
algorithms:
  ghost_batchnorm: {ghost_batch_size: 32}
