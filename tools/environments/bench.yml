# The peer of the speed benchmarks: PyTorch of the same version as the LibTorch that trainctl is built with.
channels: [conda-forge]
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - numpy=2.5
  - safetensors=0.7
  - transformers=5.9
  - pyyaml
