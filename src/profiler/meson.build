sources += files(
  'operator_profiler.cpp',
  'profiler.cpp',
  'profiler_settings.cpp',
  'span_recorder.cpp',
  'system_sampler.cpp',
  'time_breakdown.cpp',
  'trace_events.cpp',
  'trace_files.cpp',
)
