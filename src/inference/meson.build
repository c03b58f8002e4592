sources += files(
  'decoder.cpp',
  'evaluate_checkpoint.cpp',
  'evaluation_source.cpp',
  'generate.cpp',
  'generation_settings.cpp',
  'image_results.cpp',
  'importance.cpp',
  'predict.cpp',
  'pretrained_data.cpp',
  'prompt_file.cpp',
  'text_output.cpp',
  'token_sampling.cpp',
)
