# For Composer's recipes. Convolutions always have this layout.
algorithms:
  channels_last: {}
