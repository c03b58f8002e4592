sources += files(
  'generation_config.cpp',
  'tag_set.cpp',
  'unicode.cpp',
  'words.cpp',
)
subdir('chat')
subdir('corpus')
subdir('jinja')
subdir('tokenizer')
