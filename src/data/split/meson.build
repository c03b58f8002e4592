sources += files(
  'holdout.cpp',
  'partition.cpp',
  'prompt_groups.cpp',
  'recognition.cpp',
  'subset.cpp',
  'target_sequence.cpp',
  'text_keys.cpp',
  'text_recognition.cpp',
  'unseen.cpp',
)
