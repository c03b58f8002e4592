sources += files(
  'array_dataset.cpp',
  'synthetic.cpp',
  'tensors.cpp',
)
