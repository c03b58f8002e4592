sources += files(
  'gaudi_config.cpp',
  'operator_lists.cpp',
  'precision_settings.cpp',
)
