sources += files('exported_graph.cpp', 'pt2.cpp')
