sources += files(
  'autocast.cpp',
  'dataset.cpp',
  'device.cpp',
  'device_memory.cpp',
  'direction.cpp',
  'hooks.cpp',
  'loss_settings.cpp',
  'model.cpp',
  'objective.cpp',
  'run_info.cpp',
  'snapshot.cpp',
  'tensor_source.cpp',
)
