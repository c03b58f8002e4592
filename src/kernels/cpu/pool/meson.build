highway_sources += files('average_pool.cpp', 'max_pool.cpp')
