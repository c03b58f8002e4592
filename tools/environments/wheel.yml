# What a build against PyTorch's wheel lays over environment.yml. `=none` leaves a package out.
channels: [conda-forge]
dependencies:
  - libtorch=none
  - onednn=3.13.*=omp*
  - sysroot_linux-64=2.28  # The glibc of PyTorch's own manylinux_2_28.
  - libarchive=3.8.7=lgpl*  # See environment-package.yml.
  # These builds do without ICU, which would be a quarter of the wheel. Later ones of libcurl reach it through libpsl.
  - libcurl=8.21.0=hcf29cc6_1
  - libxml2-16=2.15.4=hbdfff7e_1
  - python=3.12  # Every supported PyTorch has a wheel for it.
  - pip
  - wheel
  - patchelf=0.19
