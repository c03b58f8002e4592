sources += files(
  'conll.cpp',
  'spans.cpp',
  'tag_alignment.cpp',
  'tagged_corpus.cpp',
  'tagged_records.cpp',
  'tagged_text.cpp',
  'tagged_windows.cpp',
)
