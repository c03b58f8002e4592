sources += files(
  'c4.cpp',
  'cifar.cpp',
  'digits.cpp',
  'glue.cpp',
  'image_set.cpp',
  'imagenet.cpp',
  'lm.cpp',
  'mnist.cpp',
  'webdataset.cpp',
)
