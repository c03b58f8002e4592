# Halve the run and its schedule.
algorithms:
  scale_schedule: {ratio: 0.5}
