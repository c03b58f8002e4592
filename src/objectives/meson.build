sources += files(
  'class_weights.cpp',
  'classification.cpp',
  'classification_hparams.cpp',
  'objective_hparams.cpp',
  'own_loss.cpp',
  'predictions.cpp',
  'registry.cpp',
  'regression.cpp',
  'token_prediction.cpp',
)
