sources += files(
  'corpus.cpp',
  'corpus_tokens.cpp',
  'pre_tokenizers.cpp',
  'token_cache.cpp',
  'token_file.cpp',
  'tokenizer.cpp',
  'tokenizer_config.cpp',
  'tokenizer_parts.cpp',
  'tokenizer_sources.cpp',
  'unicode.cpp',
  'word_model.cpp',
)
