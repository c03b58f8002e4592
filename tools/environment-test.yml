# What the end-to-end tests and the benchmarks use: PyTorch as the oracle and the peer, and real servers and shells.
channels: [conda-forge]
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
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
