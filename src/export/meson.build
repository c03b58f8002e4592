sources += files(
  'export_files.cpp',
  'export_weights.cpp',
  'gguf.cpp',
  'gguf_model.cpp',
  'gguf_tensors.cpp',
  'gguf_tokenizer.cpp',
  'gguf_tokenizer_kind.cpp',
  'gguf_writer.cpp',
  'local_paths.cpp',
  'weight_rounding.cpp',
)
