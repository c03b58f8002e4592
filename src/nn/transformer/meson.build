sources += files(
  'attention.cpp',
  'padding.cpp',
  'pooling.cpp',
  'relative_bias.cpp',
  'rope.cpp',
  'scored_rows.cpp',
  'token_layers.cpp',
)
