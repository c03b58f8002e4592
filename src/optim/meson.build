sources += files(
  'elementwise.cpp',
  'group_optimizer.cpp',
  'muon.cpp',
  'parameter.cpp',
  'registry.cpp',
  'scheduler.cpp',
  'timeline.cpp',
)
