sources += files(
  'earlier_run.cpp',
  'folds.cpp',
  'launcher.cpp',
  'point.cpp',
  'run_table.cpp',
  'search_space.cpp',
  'sweep.cpp',
)
