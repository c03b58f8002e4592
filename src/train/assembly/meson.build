sources += files(
  'assemble.cpp',
  'assemble_algorithms.cpp',
  'assemble_data.cpp',
  'assemble_device.cpp',
  'assemble_hooks.cpp',
  'assemble_optimizer.cpp',
  'assemble_strategy.cpp',
  'run_data.cpp',
  'scalar_log.cpp',
  'starting_weights.cpp',
  'teacher_inputs.cpp',
  'teacher_source.cpp',
)
