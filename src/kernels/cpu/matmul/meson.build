sources += files('matmul.cpp', 'tensor_matmul.cpp')
highway_sources += files('block_passes.cpp', 'few_rows_passes.cpp')
