# Skip blocks of ResNet-50 and deeper, the last one a fifth of the time.
algorithms:
  stochastic_depth: {drop_rate: 0.2}
