# Clang with libFuzzer and the sanitizers.
channels: [conda-forge]
dependencies:
  - clangxx=22
  - compiler-rt=22
