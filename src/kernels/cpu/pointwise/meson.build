highway_sources += files('dropout.cpp', 'gates.cpp', 'rope.cpp')
