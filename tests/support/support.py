"""Running the binary, and making the files that it reads."""

import csv
import gzip
import io
import json
import os
import re
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors import deserialize, safe_open

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TEST_BUILD_DIR", "build")
TRAINCTL = str(BUILD / "trainctl")
QUICKSTART = str(ROOT / "recipes/quickstart.yaml")
LATEST = "a/checkpoints/latest-rank0"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
PENGUINS = Path(os.environ.get("TEST_DATA_DIR", "/nonexistent"), "data/penguins.csv")
SHAKESPEARE = PENGUINS.with_name("tinyshakespeare.txt")
COMPAT = Path(os.environ.get("TEST_DATA_DIR", "/nonexistent"), "compat")

is_sanitized = BUILD.name != "build"
PATIENCE_S = 3000 if is_sanitized else 300
measures_memory = pytest.mark.skipif(is_sanitized, reason="a sanitizer takes memory of its own")
trains_to_a_score = pytest.mark.skipif(is_sanitized, reason="under a sanitizer it takes up to an hour")
needs_fashion_mnist = pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="needs Debian's dataset-fashion-mnist")
needs_penguins = pytest.mark.skipif(not PENGUINS.is_file(), reason="needs TEST_DATA_DIR/data/penguins.csv")
needs_shakespeare = pytest.mark.skipif(not SHAKESPEARE.is_file(), reason="needs TEST_DATA_DIR/data/tinyshakespeare.txt")
needs_compat = pytest.mark.skipif(not COMPAT.is_dir(), reason="needs Composer's recipes in TEST_DATA_DIR/compat")

# Ten batches an epoch. The `workplace` fixture writes it to small.yaml.
SMALL = """\
model:
  mlp: {hidden: [16], dropout: 0.1}
train_dataset: {digits: {}}
val_dataset: {digits: {}}
optimizer:
  adamw: {lr: 0.01}
schedulers:
  - cosine_decay: {t_max: 40ba, alpha_f: 0.1}
train_batch_size: 144
max_duration: 3ep
precision: fp32
seed: 1
run_name: a
"""


@dataclass
class Ran:
    out: str
    err: str

    @property
    def result(self):
        return json.loads(self.out.splitlines()[-1])


def trainctl(*arguments, code=0, env=None, **options):
    command = [TRAINCTL, *map(str, arguments)]
    environment = os.environ | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PATIENCE_S, **options)
    assert done.returncode == code, done.stderr
    assert not re.search(r"frame #|c10::|terminate called|\x1b", done.stderr), done.stderr
    return Ran(done.stdout, done.stderr)


def fit(*arguments, **options):
    return trainctl("fit", "small.yaml", *arguments, **options)


def scoring(data):
    """Evaluates on data that is trained on too."""
    return f"val_dataset={data}", "val_dataset.held_out=false"


def fit_on(data, *arguments, **options):
    """Trains small.yaml on other data, which is evaluated too."""
    evaluated = () if any(str(argument).startswith("val_dataset=") for argument in arguments) else scoring(data)
    return fit(f"train_dataset={data}", *evaluated, "train_batch_size=16", *arguments, **options)


def predictions(*arguments, checkpoint=LATEST, **options):
    return list(csv.DictReader(io.StringIO(trainctl("predict", checkpoint, *arguments, **options).out)))


def probabilities(*arguments, **options):
    rows = predictions(*arguments, "--probabilities", **options)
    return np.array([[float(value) for key, value in row.items() if key.startswith("probability")] for row in rows])


def preprocessing(checkpoint=LATEST):
    return json.loads(metadata(checkpoint)["preprocessing"])


def resolved(*arguments, **options):
    return yaml.safe_load(trainctl("check", *arguments, **options).out)


def start(*arguments, **options):
    command = [TRAINCTL, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process, code):
    out, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == code, err
    return Ran(out, err)


def peak_memory(*arguments):
    """Of the command's largest process. A small Python starts it, since a child's count begins at its parent's."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", script, TRAINCTL, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return 1024 * int(done.stdout)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.002)


def has_logged(run):
    log = Path(run, "metrics.jsonl")
    return lambda: log.exists() and log.stat().st_size > 0


def records(run, key=None):
    lines = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    return [line for line in lines if key is None or key in line]


def column(run, key):
    return [line[key] for line in records(run, key)]


def saved_names(run):
    return sorted(path.name for path in Path(run, "checkpoints").iterdir())


def tensors(checkpoint):
    return {name: bytes(stored["data"]) for name, stored in deserialize(Path(checkpoint).read_bytes())}


def trained_state(run):
    stored = tensors(Path(run, "checkpoints/latest-rank0"))
    return {name: values for name, values in stored.items() if not name.startswith("data.")}


def metadata(checkpoint):
    with safe_open(checkpoint, "numpy") as file:
        return file.metadata()


def assert_same_training(first, second):
    """For runs on the same values in other kinds of files, whose samples have other keys."""
    assert records(first) == records(second)
    assert trained_state(first) == trained_state(second)


def assert_same_run(first, second):
    assert records(first) == records(second)
    assert tensors(Path(first, "checkpoints/latest-rank0")) == tensors(Path(second, "checkpoints/latest-rank0"))


def write_idx(path, array):
    data = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(data) if str(path).endswith(".gz") else data)


def write_mnist(folder, images, labels, suffix=""):
    for split in ("train", "t10k"):
        write_idx(f"{folder}/{split}-images-idx3-ubyte{suffix}", images)
        write_idx(f"{folder}/{split}-labels-idx1-ubyte{suffix}", labels)


def write_files(**texts):
    for name, text in texts.items():
        Path(f"{name}.yaml").write_text(text)
