sources += files(
  'from_pretrained.cpp',
  'head_units.cpp',
  'hub_config.cpp',
  'peft_adapter.cpp',
  'pretrained.cpp',
  'sentence_files.cpp',
  'source_adapter.cpp',
  'trained_head.cpp',
)
