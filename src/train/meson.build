sources += files(
  'best_score.cpp',
  'checkpointer.cpp',
  'dry_run.cpp',
  'evaluate.cpp',
  'explain.cpp',
  'fit.cpp',
  'loop.cpp',
  'position.cpp',
  'result.cpp',
  'step_accounts.cpp',
  'text_sample.cpp',
)
subdir('assembly')
subdir('memory')
subdir('run')
