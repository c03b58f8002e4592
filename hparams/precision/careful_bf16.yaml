# bfloat16, except for norms, attention and softmax. Try it when plain bf16 trains worse than fp32.
precision: bf16
gaudi_config:
  use_fused_adam: true
  use_fused_clip_norm: true
  use_dynamic_shapes: true
  autocast_fp32_ops: [batch_norm, group_norm, layer_norm, rms_norm, scaled_dot_product_attention, softmax]
