sources += files(
  'fill.cpp',
  'frozen_formats.cpp',
  'frozen_statistics.cpp',
  'fusion.cpp',
  'initializers.cpp',
  'python_module.cpp',
)
