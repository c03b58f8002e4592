sources += files('frozen_matmul.cpp')
highway_sources += files('frozen_passes.cpp', 'quantize_passes.cpp')
