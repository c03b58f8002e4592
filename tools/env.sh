# shellcheck shell=bash
# Sourced by the other tools. It makes the pinned conda-forge environments and builds in them. It prints only to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trainctl
micromamba_version=2.9.0-0

die() {
  echo "$*" >&2
  exit 5
}

# with_lock FILE COMMAND...: runs the command while no other call with that file does. The lock ends with its holder.
with_lock() {
  local file=$1
  shift
  command -v flock >/dev/null || die "flock is missing; install util-linux"
  mkdir -p "$(dirname "$file")" || die "$(dirname "$file"): cannot make the folder; set XDG_CACHE_HOME to a writable one"
  (
    flock -n 9 || { echo "waiting for another set-up to finish" && flock 9; }
    "$@" 9>&-
  ) 9>"$file" >&2 </dev/null
}

fetch_micromamba() {
  local platform url part=$cache/bin/micromamba.part
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    *) die "$(uname -sm): the pinned environment is for Linux on x86-64; build with your own LibTorch (docs/building.md)" ;;
  esac
  url=${MICROMAMBA_RELEASES:-https://github.com/mamba-org/micromamba-releases/releases/download}/$micromamba_version/micromamba-$platform
  echo "fetching $url"
  mkdir -p "$cache/bin"
  curl -fsSL --retry 3 -o "$part" "$url" || die "cannot fetch micromamba; check the network, or put micromamba, mamba or conda on PATH"
  [ "$(sha256sum <"$part" | cut -c1-64)" = "$(curl -fsSL --retry 3 "$url.sha256" | cut -c1-64)" ] ||
    die "the download of micromamba fails its checksum; try again"
  chmod +x "$part" && mv "$part" "$cache/bin/micromamba"
}

# packages_in FILE...: their packages, a line each. A later file's version of a package wins.
packages_in() {
  local package names=()
  local -A versions
  while read -r package; do
    [ -v "versions[${package%%=*}]" ] || names+=("${package%%=*}")
    versions[${package%%=*}]=$package
  done < <(sed -n 's/^  - \([^ ]*\).*/\1/p' "$@")
  for package in "${names[@]}"; do echo "${versions[$package]}"; done
}

create_environment() {
  local prefix=$1 installer packages
  shift
  [ -e "$prefix/.complete" ] && return
  # conda writes the prefix, unquoted, into the compiler's own flags.
  [[ $prefix != *[[:space:]]* ]] || die "$cache: the compiler cannot run from a path with a space; set XDG_CACHE_HOME to a folder without one"
  installer=$(type -P micromamba || type -P mamba || type -P conda || echo "$cache/bin/micromamba")
  [ -x "$installer" ] || fetch_micromamba
  echo "setting up $prefix (once)"
  rm -rf "$prefix" # What an interrupted set-up left.
  mapfile -t packages < <(packages_in "$@")
  # The override lets a machine without a GPU, such as a cluster's login node, build for one.
  CONDA_OVERRIDE_CUDA=12.9 MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$installer" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}" || die "cannot install the packages in $*; check the network and the disk"
  touch "$prefix/.complete"
}

# environment FILE...: prints the folder of that environment, making it first if need be. Each set of packages has its own.
environment() {
  local prefix
  prefix=$cache/envs/$(basename "${!#}" .yml)-$(packages_in "$@" | sha256sum | cut -c1-12)
  [ -e "$prefix/.complete" ] || with_lock "$cache/envs/.lock" create_environment "$prefix" "$@" || exit 5
  echo "$prefix"
}

build_in() {
  local prefix=$1 folder=$2 sanitizers=$3
  shift 3
  # The user's own flags and search paths would mix another toolchain's files into this one's.
  unset CFLAGS CXXFLAGS CPPFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH PYTHONHOME
  export PATH=$prefix/bin:$PATH CXX="ccache g++" CXX_LD=mold LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,--disable-new-dtags"
  export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig CCACHE_BASEDIR=$root CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}

  local options=(-Dlibtorch="$prefix" -Dwerror=true -Dauto_features=enabled --wrap-mode=nofallback --prefix=/)
  # Sanitizers make GCC warn of faults that are not there.
  [ -z "$sanitizers" ] || options+=(-Db_sanitize="$sanitizers" -Db_lundef=false -Doptimization=g -Dwerror=false -Dcpp_args=-g1)
  if [ "$(cat "$folder/.configuration" 2>/dev/null)" != "$root ${options[*]}" ]; then
    echo "configuring $folder"
    find "$folder" -mindepth 1 -maxdepth 1 ! -name .lock -exec rm -rf {} +
    meson setup "$folder" "$root" "${options[@]}" >"$folder/setup.log" || die "$(cat "$folder/setup.log")"
    echo "$root ${options[*]}" >"$folder/.configuration"
  fi
  ninja -C "$folder" -n "$@" | grep -q 'no work to do' || ninja -C "$folder" -j "$(nproc)" "$@" || die "the build failed"
}

# build TARGET...: brings those targets in build/ up to date.
build() {
  local prefix
  prefix=$(environment "$root/tools/environment.yml") || exit 5
  with_lock "$root/build/.lock" build_in "$prefix" "$root/build" "" "$@" || exit 5
}

# install_into FOLDER: builds, and makes that folder an installed tree. It finds its libraries in the build environment.
install_into() {
  local prefix
  build all
  prefix=$(environment "$root/tools/environment.yml") || exit 5
  with_lock "$root/build/.lock" "$prefix/bin/meson" install -C "$root/build" --no-rebuild --quiet --destdir "$1" || exit 5
}

# build_for_cuda TARGET...: the same in build-cuda/, against a LibTorch with CUDA.
build_for_cuda() {
  local prefix
  prefix=$(environment "$root/tools/environment.yml" "$root/tools/environment-cuda.yml") || exit 5
  with_lock "$root/build-cuda/.lock" build_in "$prefix" "$root/build-cuda" "" "$@" || exit 5
}

# build_with_sanitizers LIST TARGET...: the same in a folder named after the first in the list, such as build-thread/.
build_with_sanitizers() {
  local prefix folder=$root/build-${1%%,*}
  prefix=$(environment "$root/tools/environment.yml") || exit 5
  with_lock "$folder/.lock" build_in "$prefix" "$folder" "$@" || exit 5
}

# The tests that need these are skipped where they are missing.
install_system_packages() {
  local packages=(dataset-fashion-mnist slurmctld slurmd slurm-client munge iproute2 chromium chromium-driver man-db)
  command -v apt-get >/dev/null && ! dpkg -s "${packages[@]}" >/dev/null 2>&1 || return 0
  if [ "$(id -u)" != 0 ]; then
    echo "some tests will be skipped without: sudo apt-get install ${packages[*]}" >&2
    return
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

# end_to_end_tests [PYTEST ARGUMENT...]: installs what the tests in tests/cli need, and runs them.
end_to_end_tests() {
  local python_env viewers_env
  install_system_packages
  python_env=$(environment "$root/tools/environment-test.yml") || exit 5
  viewers_env=$(environment "$root/tools/environment-viewers.yml") || exit 5
  VIEWERS_ENV=$viewers_env PATH=$python_env/bin:$PATH pytest --numprocesses auto --maxprocesses 8 "$@"
}
