sources += files(
  'graph.cpp',
  'graph_cuts.cpp',
  'logit_chunks.cpp',
  'recompute.cpp',
)
subdir('exported')
subdir('layers')
subdir('passes')
subdir('precision')
subdir('transformer')
