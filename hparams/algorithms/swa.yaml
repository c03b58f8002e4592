# Average the weights at the ends of late epochs.
algorithms:
  swa: {swa_start: 0.7dur, swa_end: 0.9dur}
