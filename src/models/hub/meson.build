sources += files(
  'from_pretrained.cpp',
  'head_units.cpp',
  'hub_config.cpp',
  'pretrained.cpp',
  'trained_head.cpp',
)
