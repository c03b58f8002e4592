sources += files(
  'graph.cpp',
  'logit_chunks.cpp',
  'recompute.cpp',
)
subdir('exported')
subdir('layers')
subdir('passes')
subdir('precision')
subdir('transformer')
