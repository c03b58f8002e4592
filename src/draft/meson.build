sources += files(
  'draft.cpp',
  'draft_chats.cpp',
  'draft_entities.cpp',
  'draft_images.cpp',
  'draft_table.cpp',
  'draft_text.cpp',
  'draft_text_pairs.cpp',
  'photo_backbones.cpp',
  'table_leaks.cpp',
  'text_backbones.cpp',
  'time_estimate.cpp',
)
