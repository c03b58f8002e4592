sources += files(
  'heads.cpp',
  'multi_head.cpp',
  'multi_head_hparams.cpp',
  'named_outputs.cpp',
  'own_loss.cpp',
  'returned_loss.cpp',
)
