sources += files('mlp.cpp')
