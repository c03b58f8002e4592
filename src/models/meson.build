sources += files(
  'exported.cpp',
  'exported_objective.cpp',
  'lora.cpp',
  'model_hparams.cpp',
  'registry.cpp',
)
subdir('dense')
subdir('hub')
subdir('layers')
subdir('tabular')
subdir('text')
subdir('vision')
