# Divide the rate by ten at half and at three quarters of the run.
schedulers:
  - multistep: {milestones: [0.5dur, 0.75dur], gamma: 0.1}
