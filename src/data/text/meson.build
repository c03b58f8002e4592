sources += files(
  'chat_rows.cpp',
  'synthetic_text.cpp',
  'text.cpp',
  'text_chats.cpp',
  'text_feed.cpp',
  'text_format.cpp',
  'text_info.cpp',
  'text_rows.cpp',
  'token_dataset.cpp',
)
