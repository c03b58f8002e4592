#!/usr/bin/env bash
# Installs a wheel in a new virtual environment, and tries it there: tests/installed_wheel.sh WHEEL PYTHON
set -euo pipefail
tests=$(dirname "$(readlink -f "$0")")
wheel=$(readlink -f "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "$wheel: $*" >&2
  exit 1
}
python() { "my env/bin/python" -I "$@"; }
fit() { env -i "my env/bin/trainctl" fit "$tests/../recipes/quickstart.yaml" max_duration=1ep "$@" >messages 2>&1; }

"$2" -I -m venv "my env"
python -m pip install --quiet --no-compile "$wheel"
"$tests/installed.sh" "my env" --wheel

# Only a machine with a GPU would load these. The loader finds them by the program's RPATH, and complains on stderr.
env -i LD_BIND_NOW=1 LD_PRELOAD='libtorch_cuda.so libtrainctl_nccl.so' "my env"/lib/python*/site-packages/trainctl/bin/trainctl \
  --version >/dev/null 2>messages || fail "CUDA or NCCL lacks a symbol: $(cat messages)"
[ ! -s messages ] || fail "CUDA or NCCL cannot be loaded: $(cat messages)"

cat >net.py <<'END'
from torch import nn
model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
END
python -m trainctl.export_model net.py:model --input 1,8,8 -o net.pt2
fit 'model={exported: {path: net.pt2}}' || fail "an exported model does not train: $(cat messages)"

table=('model={mlp: {}}' 'train_dataset={table: {path: rows.parquet, target: y}}' val_dataset=None train_batch_size=8)
echo PAR1 >rows.parquet
if fit "${table[@]}" || ! grep -qF 'trainctl[parquet]' messages; then fail "the extra for Parquet is not named: $(cat messages)"; fi
python -m pip install --quiet --no-compile "${wheel}[parquet]"
python -c 'import pyarrow as arrow, pyarrow.parquet as parquet
parquet.write_table(arrow.table({"x": [n / 7 for n in range(64)], "y": ["a", "b"] * 32}), "rows.parquet")'
fit "${table[@]}" || fail "a Parquet file does not train: $(cat messages)"
echo "the wheel works"
