# What tools/helpers/test_on_arm links, from the packages for linux-aarch64.
channels: [conda-forge]
dependencies:
  - libhwy=1.3
  - libzlib
