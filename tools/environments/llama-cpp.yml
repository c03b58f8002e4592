# What the tests run GGUF files in.
channels: [conda-forge]
dependencies:
  - llama.cpp=9222=cpu_*
