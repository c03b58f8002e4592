sources += files(
  'blocks.cpp',
  'deeplabv3.cpp',
  'dense_model.cpp',
  'fpn_detector.cpp',
  'ssd.cpp',
  'unet.cpp',
)
