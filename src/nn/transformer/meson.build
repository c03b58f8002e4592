sources += files(
  'attention.cpp',
  'padding.cpp',
  'rope.cpp',
  'scored_rows.cpp',
  'token_layers.cpp',
)
