sources += files(
  'array_file.cpp',
  'idx.cpp',
  'pickle.cpp',
  'safetensors.cpp',
  'strided.cpp',
  'torch_file.cpp',
)
