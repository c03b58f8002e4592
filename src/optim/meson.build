sources += files(
  'registry.cpp',
  'rule_optimizer.cpp',
  'scheduler.cpp',
  'timeline.cpp',
)
