sources += files(
  'bert.cpp',
  'bert_keys.cpp',
  'decoder.cpp',
  'encoder.cpp',
  'families.cpp',
  'gpt2.cpp',
  'heads.cpp',
  'llama.cpp',
  'rope_settings.cpp',
  'transformer_config.cpp',
  'transformer_model.cpp',
  'transformer_source.cpp',
)
