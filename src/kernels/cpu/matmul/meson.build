highway_sources += files('matmul.cpp')
