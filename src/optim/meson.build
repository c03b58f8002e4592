sources += files(
  'elementwise.cpp',
  'group_optimizer.cpp',
  'registry.cpp',
  'scheduler.cpp',
  'timeline.cpp',
)
