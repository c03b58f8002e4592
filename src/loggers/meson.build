sources += files(
  'console.cpp',
  'csv_logger.cpp',
  'expendable.cpp',
  'file_logger.cpp',
  'in_memory_logger.cpp',
  'metrics_log.cpp',
  'metrics_reader.cpp',
  'mlflow_logger.cpp',
  'object_store_logger.cpp',
  'record_text.cpp',
  'registry.cpp',
  'tensorboard_logger.cpp',
)
