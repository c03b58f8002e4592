highway_sources += files('channel_scale.cpp', 'dropout.cpp', 'gates.cpp', 'rope.cpp')
