sources += files(
  'data_parallel.cpp',
  'gradient_shards.cpp',
  'microbatches.cpp',
  'model_cuts.cpp',
  'parallel_settings.cpp',
  'pipeline.cpp',
  'pipeline_order.cpp',
  'replicated.cpp',
  'single_process.cpp',
  'stage_link.cpp',
  'synchronised_norm.cpp',
)
