# What the end-to-end tests and the benchmarks use: PyTorch as the oracle and the peer, and real servers and shells.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu_mkl*
  - torchvision=0.28
  - scikit-learn=1.9
  - pyarrow=25
  - numpy=2.5
  - safetensors=0.7
  - pytest=9.1
  - pytest-xdist
  - mypy=1.20
  - pyyaml
  - jsonschema
  - python-xxhash
  - boto3
  - minio-server
  - zsh
