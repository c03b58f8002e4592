sources += files(
  'archive.cpp',
  'digest.cpp',
  'gzip.cpp',
  'json_tree.cpp',
  'pipe_portions.cpp',
  'python_literal.cpp',
  'text_stream.cpp',
  'zip.cpp',
)
