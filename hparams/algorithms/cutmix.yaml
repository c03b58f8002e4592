# Paste a box from another image, and blend the classes.
algorithms:
  cutmix: {alpha: 1.0}
