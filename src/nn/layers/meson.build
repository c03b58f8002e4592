sources += files(
  'activation.cpp',
  'blur.cpp',
  'low_rank.cpp',
  'norm_layers.cpp',
  'stateless_layers.cpp',
  'weighted_layers.cpp',
)
