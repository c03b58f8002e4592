sources += files(
  'checkpoint.cpp',
  'data_record.cpp',
  'load_settings.cpp',
  'preprocessing.cpp',
  'save_settings.cpp',
  'saver.cpp',
  'shards.cpp',
  'shelf.cpp',
  'table_preprocessing.cpp',
  'tensor_state.cpp',
)
