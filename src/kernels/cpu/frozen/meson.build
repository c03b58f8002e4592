sources += files('frozen_matmul.cpp')
highway_sources += files('quantize_passes.cpp')
