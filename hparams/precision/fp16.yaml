# The same in float16, with a loss scaler. It is for GPUs that have no bfloat16.
precision: fp16
