sources += files(
  'attention.cpp',
  'autograd.cpp',
  'column_embedding.cpp',
  'conv.cpp',
  'frozen_linear.cpp',
  'linear.cpp',
  'lora_linear.cpp',
  'platform.cpp',
  'quantize.cpp',
  'random_fill.cpp',
  'recasting_linear.cpp',
  'update_library.cpp',
  'update_plain.cpp',
)
highway_sources += files('newton_schulz.cpp', 'update.cpp')
subdir('cpu')
