# The build environment: compiler, build tools and libraries. tools/env.sh creates it on first use.
channels: [conda-forge]
dependencies:
  - libtorch=2.14.1=cpu_mkl*
  - onednn=3.13.*
  - cxx-compiler=2.0.0
  - gxx=15.3.0
  - meson=1.12.0
  - ninja=1.13.2
  - pkg-config=0.29.2
  - ccache=4.14
  - mold=2.40.4
  - yaml-cpp=0.8.0
  - cli11=2.7.2
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - zlib=1.3.2
  - libcurl=8.23.0
  - libarchive=3.8.9
  - openssl=3.6.5
  - xxhash=0.8.3
  - catch2=3.16.0
  - aws-sdk-cpp=1.11.833
