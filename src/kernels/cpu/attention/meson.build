highway_sources += files('attention_passes.cpp')
