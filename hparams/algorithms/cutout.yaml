# Blank out a square of half the image's side.
algorithms:
  cutout: {num_holes: 1, length: 0.5}
