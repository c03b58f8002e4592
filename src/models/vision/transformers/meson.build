sources += files(
  'image_config.cpp',
  'image_processor.cpp',
  'resnet_config.cpp',
  'transformers_classifier.cpp',
  'vit_config.cpp',
)
