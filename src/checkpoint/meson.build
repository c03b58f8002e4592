sources += files(
  'base_tensors.cpp',
  'checkpoint.cpp',
  'checkpoint_directory.cpp',
  'data_record.cpp',
  'load_settings.cpp',
  'preprocessing.cpp',
  'save_settings.cpp',
  'saver.cpp',
  'shards.cpp',
  'state_capture.cpp',
  'table_preprocessing.cpp',
  'tensor_state.cpp',
)
