sources += files(
  'activation.cpp',
  'blur.cpp',
  'column_embedding.cpp',
  'ensemble_layers.cpp',
  'image_layers.cpp',
  'lora_layer.cpp',
  'norm_activation_layer.cpp',
  'norm_layers.cpp',
  'recurrent.cpp',
  'stateless_layers.cpp',
  'upsampling.cpp',
  'weighted_layers.cpp',
)
