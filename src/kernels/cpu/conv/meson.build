sources += files('depthwise.cpp', 'pointwise_conv.cpp', 'thin_conv.cpp', 'wide_winograd.cpp', 'wide_winograd_tiles.cpp', 'winograd.cpp')
highway_sources += files('depthwise_passes.cpp', 'pointwise_conv_passes.cpp', 'thin_conv_passes.cpp', 'wide_winograd_passes.cpp', 'winograd_passes.cpp')
