sources += files(
  'layer_hparams.cpp',
  'layer_kinds_container.cpp',
  'layer_kinds_decoder.cpp',
  'layer_kinds_recurrent.cpp',
  'layer_kinds_stateless.cpp',
  'layer_kinds_token.cpp',
  'layer_kinds_weighted.cpp',
  'layer_size.cpp',
  'layers.cpp',
)
