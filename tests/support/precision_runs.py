"""Settings for the tests of low precision."""

LAYERS = "model={layers: [conv2d: 4, batch_norm, relu, flatten, linear: 16, gelu, linear: outputs]}"
# The first steps overflow, and later ones do now and then.
OVERFLOWING = "precision=fp16", "deepspeed={fp16: {initial_scale_power: 22, loss_scale_window: 3}}"
