sources += files(
  'hub_config.cpp',
  'pretrained.cpp',
  'trained_head.cpp',
)
