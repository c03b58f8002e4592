# What `tools/run --cuda` lays over environment.yml. It is a download of 4 GB, and needs a driver for CUDA 12.
channels: [conda-forge]
dependencies:
  - libtorch=2.10.0=cuda129_mkl*
  - onednn=3.*
  - libparquet=24.0.0=*cpu
  - cuda-cudart-dev=12.9.*
  - cuda-crt-dev_linux-64=12.9.*
  - libcublas-dev=12.9.*
  - libcusolver-dev=11.*
  - libcusparse-dev=12.*
  - nccl=2.*
