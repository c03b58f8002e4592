sources += files(
  'draft.cpp',
  'draft_chats.cpp',
  'draft_images.cpp',
  'draft_table.cpp',
  'draft_text.cpp',
  'table_leaks.cpp',
)
