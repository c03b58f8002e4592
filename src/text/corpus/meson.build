sources += files(
  'corpus.cpp',
  'corpus_tokens.cpp',
  'pair_labels.cpp',
  'token_cache.cpp',
  'token_file.cpp',
)
