# Evaluate and predict with a moving average of the weights.
algorithms:
  ema: {half_life: 100ba}
