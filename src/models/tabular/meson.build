sources += files('column_fitting.cpp', 'mlp.cpp', 'tabular.cpp')
