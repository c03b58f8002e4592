sources += files(
  'attention_of_heads.cpp',
  'exported_inputs.cpp',
  'exported_network.cpp',
  'exported_outputs.cpp',
  'exported_probe.cpp',
  'graph_flow.cpp',
  'lifting.cpp',
  'operator_call.cpp',
  'size_arithmetic.cpp',
)
