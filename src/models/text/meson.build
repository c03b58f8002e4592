sources += files(
  'bert.cpp',
  'gpt2.cpp',
  'llama.cpp',
  'transformer_config.cpp',
  'transformer_model.cpp',
)
