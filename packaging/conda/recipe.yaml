# For rattler-build. `tools/package conda` runs it, and gives it the version in meson.build.
package:
  name: trainctl
  version: ${{ env.get("TRAINCTL_PACKAGE_VERSION") }}

source:
  git: ../..

build:
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    content: |
      export CXX="ccache $CXX" CXX_LD=mold CCACHE_DIR=${CCACHE_DIR:-$SRC_DIR/ccache}
      meson setup build $MESON_ARGS -Dlibtorch="$PREFIX" -Dauto_features=enabled -Dtests=disabled --wrap-mode=nofallback
      meson compile -C build -j "$CPU_COUNT"
      meson install -C build

requirements:
  build:
    - gxx_linux-64 15.*
    - sysroot_linux-64 2.28.*
    - ccache
    - git
    - meson >=1.1
    - mold
    - ninja
    - pkg-config
  host:
    - libtorch 2.14.* cpu_mkl*
    - onednn 3.13.* omp*
    - aws-sdk-cpp
    - aws-crt-cpp
    - cli11 >=2.4
    - expat
    - fast_float
    - fmt
    - libarchive
    - libcrc32c
    - libcurl
    - libhwy >=1.3
    - libiconv
    - libjpeg-turbo >=3
    - libarrow * *cpu
    - libparquet >=20
    - libmagic
    - libpng
    - libtiff
    - libutf8proc
    - libwebp-base
    - nlohmann_json
    - oniguruma
    - openssl 3.*
    - simdjson
    - spdlog
    - xxhash
    - yaml-cpp
    - zlib

tests:
  - script: bash tests/installed.sh "$PREFIX"
    files:
      source: [tests/installed.sh]

about:
  summary: Trains a neural network from a YAML recipe
  license: Apache-2.0 AND CC-BY-4.0
  license_file: [LICENSE, NOTICE]
