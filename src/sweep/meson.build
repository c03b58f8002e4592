sources += files(
  'earlier_run.cpp',
  'folds.cpp',
  'gpu_pool.cpp',
  'launcher.cpp',
  'point.cpp',
  'run_table.cpp',
  'search_space.cpp',
  'sweep.cpp',
)
