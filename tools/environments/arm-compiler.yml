# What tools/helpers/test_on_arm compiles with. The Catch2 that is one header needs no build for Arm.
channels: [conda-forge]
dependencies:
  - gxx_impl_linux-aarch64=15.2
  - sysroot_linux-aarch64=2.28
  - catch2=2.13
  - make
  - python=3.12
  - pip
