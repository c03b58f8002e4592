sources += files(
  'activations.cpp',
  'memory_plan.cpp',
)
