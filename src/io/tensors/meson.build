sources += files(
  'array_file.cpp',
  'idx.cpp',
  'pickle.cpp',
  'safetensors.cpp',
  'strided.cpp',
  'tensor_bytes.cpp',
  'torch_file.cpp',
)
