highway_sources += files('attention_passes.cpp', 'decoding_pass.cpp')
