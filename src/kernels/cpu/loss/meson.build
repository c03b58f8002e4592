highway_sources += files('cross_entropy.cpp')
