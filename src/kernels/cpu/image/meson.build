sources += files('colour.cpp', 'resize.cpp')
