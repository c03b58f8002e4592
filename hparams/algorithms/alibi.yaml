# Train a GPT-2 on rows a quarter as long, with a penalty on distance in place of positions.
algorithms:
  alibi: {train_sequence_length_scaling: 0.25}
