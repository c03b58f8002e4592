# Spread a tenth of each target over all classes.
algorithms:
  label_smoothing: {smoothing: 0.1}
