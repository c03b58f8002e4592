sources += files(
  'best_score.cpp',
  'checkpointer.cpp',
  'dry_run.cpp',
  'evaluate.cpp',
  'explain.cpp',
  'fit.cpp',
  'loop.cpp',
  'lr_curve.cpp',
  'position.cpp',
  'range_test.cpp',
  'result.cpp',
  'step_accounts.cpp',
  'text_sample.cpp',
)
subdir('assembly')
subdir('memory')
subdir('run')
