sources += files(
  'evaluate_checkpoint.cpp',
  'evaluation_source.cpp',
  'generate.cpp',
  'predict.cpp',
  'prediction_writer.cpp',
  'pretrained_data.cpp',
  'token_sampling.cpp',
)
