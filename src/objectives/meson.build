sources += files(
  'class_weights.cpp',
  'classification.cpp',
  'classification_hparams.cpp',
  'label_cells.cpp',
  'label_sets.cpp',
  'multi_label.cpp',
  'objective_hparams.cpp',
  'own_loss.cpp',
  'predictions.cpp',
  'registry.cpp',
  'regression.cpp',
  'token_prediction.cpp',
)
