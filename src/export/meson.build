sources += files(
  'export_files.cpp',
  'export_weights.cpp',
  'local_paths.cpp',
  'weight_rounding.cpp',
)
