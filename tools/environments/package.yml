# What tools/package lays over environment.yml. The usual build of libarchive is linked to LZO, whose GPL would bind an
# archive that carries it.
channels: [conda-forge]
dependencies:
  - libarchive=3.8.7=lgpl*
  - patchelf=0.19
  - rattler-build=0.63
