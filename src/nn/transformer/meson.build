sources += files(
  'attention.cpp',
  'padding.cpp',
  'rope.cpp',
  'token_layers.cpp',
)
