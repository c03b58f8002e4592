sources += files(
  'frozen_statistics.cpp',
  'fusion.cpp',
  'initializers.cpp',
  'python_module.cpp',
)
