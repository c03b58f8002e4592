# Blend each image with three mildly changed versions of it.
algorithms:
  augmix: {severity: 3, width: 3}
