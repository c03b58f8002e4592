sources += files(
  'generation_config.cpp',
  'unicode.cpp',
)
subdir('chat')
subdir('corpus')
subdir('jinja')
subdir('tokenizer')
