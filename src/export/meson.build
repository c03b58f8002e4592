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
  'model_card.cpp',
  'model_script.cpp',
  'onnx.cpp',
  'traced_graph.cpp',
  'weight_rounding.cpp',
)

python_sources = {}
foreach name : ['answers', 'array_inputs', 'export_folder', 'image_inputs', 'library_network', 'own_network', 'table_cells',
                'table_inputs', 'text_inputs', 'to_onnx', 'traced_network', 'whole_images']
  python_sources += {name: fs.read('python' / name + '.py')}
endforeach
configure_file(input: 'python_sources.h.in', output: 'python_sources.h', configuration: python_sources)
