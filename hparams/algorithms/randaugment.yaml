# Apply two strong random operations to each image.
algorithms:
  randaugment: {severity: 9, depth: 2}
