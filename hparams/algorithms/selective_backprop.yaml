# Late in the run, train on the harder half of every second batch.
algorithms:
  selective_backprop: {start: 0.5, end: 0.9, keep: 0.5}
