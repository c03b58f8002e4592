sources += files(
  'ade20k.cpp',
  'brats.cpp',
  'c4.cpp',
  'cifar.cpp',
  'coco.cpp',
  'digits.cpp',
  'glue.cpp',
  'image_set.cpp',
  'imagenet.cpp',
  'lm.cpp',
  'mnist.cpp',
  'webdataset.cpp',
)
