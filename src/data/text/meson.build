sources += files(
  'synthetic_text.cpp',
  'text.cpp',
  'text_feed.cpp',
  'text_info.cpp',
  'text_rows.cpp',
  'token_dataset.cpp',
)
