#!/usr/bin/env bash
# Tries an installed tree from another folder, with no variable set, and so no PATH and no Python.
# tests/installed.sh PREFIX [--carries-libraries|--wheel]. A wheel's prefix is the virtual environment that it is installed in.
set -euo pipefail
prefix=$(cd "$1" && pwd)
tree=$prefix
[ "${2:-}" != --wheel ] || tree=$(echo "$prefix"/lib/python*/site-packages/trainctl)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "$prefix: $*" >&2
  exit 1
}
trainctl() { env -i "$prefix/bin/trainctl" "$@" 2>messages || fail "trainctl $* failed: $(cat messages)"; }
reaches_95_percent() { grep -Eq '"status": "finished".*"metrics/eval/Accuracy": (0\.9[5-9]|1)' <<<"$1"; }

for file in "$tree"/share/trainctl/{hparams/schedules/cosine.yaml,python/export_model.py,trainctl.schema.json} \
  "$tree"/share/doc/trainctl/{LICENSE,NOTICE,docs/reference.md} \
  "$prefix"/share/{man/man1/trainctl.1,bash-completion/completions/trainctl,zsh/site-functions/_trainctl}; do
  [ -s "$file" ] || fail "$file is missing"
done
[[ $(trainctl --version) =~ \(commit\ .+,\ LibTorch\ [0-9.]+,\ .+\)$ ]] || fail "--version leaves something out"
[[ $(trainctl --help) == *"$(cd "$tree/share/trainctl" && pwd -P)"* ]] || fail "--help does not find the recipes"

quickstart=$tree/share/trainctl/recipes/quickstart.yaml
reaches_95_percent "$(trainctl fit "$quickstart" run_name=one)" || fail "the quickstart falls short"
reaches_95_percent "$(trainctl fit "$quickstart" run_name=two -n 2)" || fail "the quickstart on 2 ranks falls short"
reaches_95_percent "$(trainctl eval runs/two/checkpoints/latest-rank0)" || fail "the checkpoint falls short"
trainctl sweep "$quickstart" max_duration=1ep --grid lr=0.1,0.01 >/dev/null

if [ $# = 2 ]; then
  # The loader's own list has those that are opened while the program runs, too.
  env -i LD_DEBUG=files LD_DEBUG_OUTPUT=loader "$tree/bin/trainctl" fit "$quickstart" >/dev/null 2>&1
  sed -n 's/.*calling init: //p' loader.* >loaded
  grep -q libtorch_cpu loaded || fail "the loader did not list its libraries"
  outside=$(grep -vF "$(cd "$prefix" && pwd -P)/" loaded | grep -Ev '/(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\.so' || true)
  [ -z "$outside" ] || fail "it loads $outside"
  [ "$(grep -Ec '/lib[gi]?omp[^/]*$' loaded)" = 1 ] || fail "it does not load exactly one OpenMP runtime"
fi
echo "the installed tree works"
