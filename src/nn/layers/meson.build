sources += files(
  'activation.cpp',
  'blur.cpp',
  'image_layers.cpp',
  'lora_layer.cpp',
  'norm_layers.cpp',
  'recurrent.cpp',
  'stateless_layers.cpp',
  'upsampling.cpp',
  'weighted_layers.cpp',
)
