# Grow a language model's rows over the first 30% of the run.
algorithms:
  seq_length_warmup: {duration: 0.3, min_seq_length: 8}
