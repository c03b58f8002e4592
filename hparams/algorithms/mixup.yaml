# Blend pairs of samples and their targets.
algorithms:
  mixup: {alpha: 0.2}
