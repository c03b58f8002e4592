# shellcheck shell=bash
# Sourced by the other tools. It makes the pinned conda-forge environments and builds in them. It prints only to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trainctl
micromamba_version=2.9.0-0
# The releases of PyTorch's wheel that the source is tested with.
oldest_torch=2.11.0
newest_torch=2.16.0

die() {
  echo "$*" >&2
  exit 5
}

project_version() { sed -n "1s/.* version: '\([^']*\)'.*/\1/p" "$root/meson.build"; }

# check_size FILE MEGABYTES
check_size() {
  local bytes
  bytes=$(stat -c %s "$1")
  ((bytes <= $2 * 1000000)) || die "$1: has $bytes bytes, and may have $2 MB; see which library has grown"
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

# packages_in FILE...: their packages, a line each. A later file's version of a package wins, and `none` drops it.
packages_in() {
  local package names=()
  local -A versions
  while read -r package; do
    [ -v "versions[${package%%=*}]" ] || names+=("${package%%=*}")
    versions[${package%%=*}]=$package
  done < <(sed -n 's/^  - \([^ ]*\).*/\1/p' "$@")
  for package in "${names[@]}"; do [ "${versions[$package]}" = "$package=none" ] || echo "${versions[$package]}"; done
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
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$installer" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}" || die "cannot install the packages in $*; check the network and the disk"
  touch "$prefix/.complete"
}

# environment FILE...: prints the folder of that environment, making it first if need be. Each set of packages has its own.
environment() {
  local prefix
  prefix=$cache/envs/environment-$(basename "${!#}" .yml)-$(packages_in "$@" | sha256sum | cut -c1-12)
  [ -e "$prefix/.complete" ] || with_lock "$cache/envs/.lock" create_environment "$prefix" "$@" || exit 5
  echo "$prefix"
}

wheel_environment() { environment "$root/tools/environments/build.yml" "$root/tools/environments/wheel.yml"; }

install_pytorch() {
  local prefix=$1 folder=$2 version=$3
  [ -e "$folder/.complete" ] && return
  echo "setting up $folder (once)"
  rm -rf "$folder"
  # NCCL's headers need those of crt and cccl, which PyTorch does not ask for. Its own pin decides their version.
  PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0 "$prefix/bin/python" -I -m pip install --quiet --no-compile --root-user-action=ignore \
    --only-binary=:all: --target "$folder" "torch==$version" 'cuda-toolkit[crt,cccl]' ||
    die "cannot install torch==$version; check that version, the network and the disk"
  touch "$folder/.complete"
}

# pytorch VERSION: prints the folder of that release of PyTorch's wheel, installing it first if need be.
pytorch() {
  local prefix folder=$cache/pytorch/$1
  if [[ ! $1 =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || ! printf '%s\n' "$oldest_torch" "$1" | sort --check=quiet --version-sort; then
    die "$1: trainctl cannot be built for this PyTorch; name a release from $oldest_torch on, such as $newest_torch"
  fi
  prefix=$(wheel_environment) || exit 5
  [ -e "$folder/.complete" ] || with_lock "$cache/pytorch/.lock" install_pytorch "$prefix" "$folder" "$1" || exit 5
  echo "$folder/torch"
}

build_in() {
  local prefix=$1 libtorch=$2 folder=$3 sanitizers=$4
  shift 4
  # The user's own flags and search paths would mix another toolchain's files into this one's.
  unset CFLAGS CXXFLAGS CPPFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH PYTHONHOME
  export PATH=$prefix/bin:$PATH CXX="ccache g++" CXX_LD=mold LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,--disable-new-dtags"
  export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig CCACHE_BASEDIR=$root CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}

  local options=(-Dlibtorch="$libtorch" -Dwerror=true -Dauto_features=enabled --wrap-mode=nofallback --prefix=/)
  if [ "$libtorch" != "$prefix" ]; then
    # A later PyTorch may deprecate something. Without this folder's name in the program, ccache serves any other clone.
    options+=(-Dwerror=false -Dtests=disabled -Dcpp_args="'-ffile-prefix-map=$root=.' -ffile-prefix-map=$cache=.")
    # OpenMP is PyTorch's own. NVRTC has no search path for its second library.
    LDFLAGS="-Wl,-rpath,$libtorch/lib:${libtorch%/*}/nvidia/cu13/lib $LDFLAGS"
  fi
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
  prefix=$(environment "$root/tools/environments/build.yml") || exit 5
  with_lock "$root/build/.lock" build_in "$prefix" "$prefix" "$root/build" "" "$@" || exit 5
}

# install_into FOLDER: builds, and makes that folder an installed tree. It finds its libraries in the build environment.
install_into() {
  local prefix
  build all
  prefix=$(environment "$root/tools/environments/build.yml") || exit 5
  with_lock "$root/build/.lock" "$prefix/bin/meson" install -C "$root/build" --no-rebuild --quiet --destdir "$1" || exit 5
}

# build_against_pytorch VERSION FOLDER TARGET...: builds those targets against that release of PyTorch's wheel.
build_against_pytorch() {
  local prefix libtorch
  libtorch=$(pytorch "$1") && prefix=$(wheel_environment) || exit 5
  with_lock "$2/.lock" build_in "$prefix" "$libtorch" "$2" "" "${@:3}" || exit 5
}

# build_for_cuda: brings build-cuda/ up to date: the program, and its module for NCCL.
build_for_cuda() { build_against_pytorch "${TORCH_VERSION:-$newest_torch}" "$root/build-cuda" all; }

# wheel_tree VERSION FOLDER [--without-parquet]: builds for that PyTorch, and fills the folder with the files of a wheel.
wheel_tree() {
  local prefix folder=$root/build-torch-$1
  build_against_pytorch "$1" "$folder" all packaging/trainctl_without_parquet
  prefix=$(wheel_environment) || exit 5
  with_lock "$folder/.lock" env -u PYTHONPATH -u PYTHONHOME -u LD_LIBRARY_PATH \
    "$prefix/bin/python" "$root/tools/helpers/wheel_tree.py" "$prefix" "$folder" "$@" || exit 5
}

# build_wheel VERSION FOLDER: makes the wheel for that PyTorch in that empty folder, and prints its path.
build_wheel() {
  local prefix
  wheel_tree "$1" "$2/tree"
  prefix=$(wheel_environment) || exit 5
  "$prefix/bin/python" -I -m wheel pack "$2/tree" --dest-dir "$2" >&2 || exit 5
  echo "$2"/*.whl
}

# build_with_sanitizers LIST TARGET...: builds those targets in a folder named after the first in the list, such as build-thread/.
build_with_sanitizers() {
  local prefix folder=$root/build-${1%%,*}
  prefix=$(environment "$root/tools/environments/build.yml") || exit 5
  with_lock "$folder/.lock" build_in "$prefix" "$prefix" "$folder" "$@" || exit 5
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

install_pip_packages() {
  local prefix=$1 folder=$2 list=$3
  [ -e "$folder/.complete" ] && return
  rm -rf "$folder"
  PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0 "$prefix/bin/python" -I -m pip install --quiet --root-user-action=ignore --no-deps \
    --only-binary=:all: --target "$folder" --requirement "$list" || die "cannot install the packages in $list; check the network"
  touch "$folder/.complete"
}

# pip_packages PREFIX NAME: prints the folder of the packages in NAME-pip.txt, installing them first if need be.
pip_packages() {
  local list=$root/tools/environments/$2-pip.txt folder
  folder=$cache/pip/$(sha256sum <"$list" | cut -c1-12)
  [ -e "$folder/.complete" ] || with_lock "$cache/pip/.lock" install_pip_packages "$1" "$folder" "$list" || exit 5
  echo "$folder"
}

# end_to_end_tests [PYTEST ARGUMENT...]: installs what the Python tests need, and runs them.
end_to_end_tests() {
  local python_env packages viewers_env peer_env llama_cpp_env
  install_system_packages
  python_env=$(environment "$root/tools/environments/test.yml") || exit 5
  packages=$(pip_packages "$python_env" test) || exit 5
  viewers_env=$(environment "$root/tools/environments/viewers.yml") || exit 5
  peer_env=$(environment "$root/tools/environments/bench.yml") || exit 5
  llama_cpp_env=$(environment "$root/tools/environments/llama-cpp.yml") || exit 5
  VIEWERS_ENV=$viewers_env PEER_ENV=$peer_env LLAMA_CPP_ENV=$llama_cpp_env PYTHONPATH=$packages PATH=$python_env/bin:$PATH \
    pytest --numprocesses auto --maxprocesses 8 "$@"
}
