# Take the model out, to time the loader.
algorithms:
  no_op_model: {}
