sources += files(
  'buckets.cpp',
  'collectives.cpp',
  'messages.cpp',
  'nccl_loader.cpp',
  'row_collectives.cpp',
)
c10d_sources += files('backward.cpp', 'group.cpp')
nccl_sources += files('nccl.cpp')
