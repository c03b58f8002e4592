# Grow the images from half their size, and end with a fifth of the run at full size.
algorithms:
  progressive_resizing: {initial_scale: 0.5, finetune_fraction: 0.2}
