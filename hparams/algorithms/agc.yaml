# Clip each unit's gradient to a share of its weights' norm.
algorithms:
  agc: {clipping_threshold: 0.01}
