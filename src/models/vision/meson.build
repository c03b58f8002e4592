sources += files(
  'efficientnet.cpp',
  'image_backbone.cpp',
  'mnist_classifier.cpp',
  'resnet.cpp',
  'resnet_cifar.cpp',
  'resnet_network.cpp',
  'timm.cpp',
  'timm_config.cpp',
  'timm_model.cpp',
  'vit_network.cpp',
  'vit_small.cpp',
)
