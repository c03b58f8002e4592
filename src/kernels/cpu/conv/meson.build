sources += files('thin_conv.cpp', 'winograd.cpp')
highway_sources += files('thin_conv_passes.cpp', 'winograd_passes.cpp')
