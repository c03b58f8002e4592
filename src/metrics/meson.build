sources += files(
  'class_metrics.cpp',
  'formulas.cpp',
  'label_metrics.cpp',
  'merging.cpp',
  'metric_set.cpp',
  'own_loss_metrics.cpp',
  'preference_metrics.cpp',
  'registry.cpp',
  'regression_metrics.cpp',
)
