highway_sources += files('batch_norm.cpp', 'row_norm.cpp')
