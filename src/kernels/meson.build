sources += files(
  'attention.cpp',
  'autograd.cpp',
  'conv.cpp',
  'frozen_linear.cpp',
  'linear.cpp',
  'platform.cpp',
  'quantize.cpp',
  'random_fill.cpp',
  'recasting_linear.cpp',
  'update_library.cpp',
  'update_plain.cpp',
)
highway_sources += files('column_embedding.cpp', 'update.cpp')
subdir('cpu')
