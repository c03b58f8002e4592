sources += files(
  'device.cpp',
  'recipe.cpp',
  'recipe_changes.cpp',
  'trainer_hparams.cpp',
)
