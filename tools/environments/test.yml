# What the end-to-end tests and the benchmarks use: PyTorch as the oracle and the peer, and real servers and shells.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu_mkl*
  - torchvision=0.28
  - timm=1.0
  - transformers=5.17
  - peft=0.18
  - datasets=5.0
  - scikit-learn=1.9
  - seqeval=1.2
  - pyarrow=25
  - numpy=2.5
  - safetensors=0.8
  - pytest=9.1
  - pytest-xdist
  - mypy=1.20
  - openpyxl
  - xlsxwriter
  - tifffile
  - pyyaml
  - jsonschema
  - python-xxhash
  - boto3
  - minio-server
  - zsh
  - selenium=4
