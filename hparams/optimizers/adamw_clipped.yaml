# AdamW with a short memory of gradient sizes, and clipping: a safe choice when a run keeps diverging.
optimizer:
  adamw: {lr: 1.0e-3, betas: [0.9, 0.95], weight_decay: 0.1}
grad_clip_norm: 1.0
