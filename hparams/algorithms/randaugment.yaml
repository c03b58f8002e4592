# Apply two strong random operations to each picture.
algorithms:
  randaugment: {severity: 9, depth: 2}
