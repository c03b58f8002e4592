sources += files(
  'attention.cpp',
  'autograd.cpp',
  'conv.cpp',
  'linear.cpp',
  'platform.cpp',
  'random_fill.cpp',
  'update_library.cpp',
  'update_plain.cpp',
)
highway_sources += files('update.cpp')
subdir('cpu')
