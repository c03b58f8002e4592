sources += files(
  'class_metrics.cpp',
  'classification.cpp',
  'graph.cpp',
  'own_loss.cpp',
  'regression.cpp',
  'token_prediction.cpp',
)
subdir('exported')
subdir('layers')
subdir('passes')
subdir('precision')
subdir('transformer')
