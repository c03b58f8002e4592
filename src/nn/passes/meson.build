sources += files(
  'fill.cpp',
  'first_position.cpp',
  'frozen_formats.cpp',
  'frozen_prefix.cpp',
  'frozen_statistics.cpp',
  'fusion.cpp',
  'initializers.cpp',
  'python_module.cpp',
)
