sources += files(
  'matched_columns.cpp',
  'matched_rows.cpp',
  'matched_texts.cpp',
  'text_batches.cpp',
)
