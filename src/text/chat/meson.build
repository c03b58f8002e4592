sources += files(
  'assistant_mask.cpp',
  'chat_corpus.cpp',
  'chat_fields.cpp',
  'chat_renderer.cpp',
  'chat_template.cpp',
  'chat_tokens.cpp',
  'messages.cpp',
  'template_sources.cpp',
  'token_locator.cpp',
  'turn_format.cpp',
)
