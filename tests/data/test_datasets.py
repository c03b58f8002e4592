"""Data files as people have them, damaged ones, and downloads."""

import gzip
import os
import pickle
import pty
import re
import shutil
import struct
import subprocess
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import QuietHandler

from support import FASHION_MNIST, TRAINCTL, fit, needs_fashion_mnist, records, scoring, write_idx, write_mnist

DRAW = np.random.default_rng(0)
GREY, LABELS = DRAW.integers(256, size=(40, 9, 7)), DRAW.integers(10, size=40)
COLOUR = DRAW.integers(256, size=(40, 3072), dtype=np.uint8)
CIFAR_FILES = {"cifar10": [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], "cifar100": ["train", "test"]}


def train_on(key, folder, *more, name="a", code=0):
    data = f"{{{key}: {{download: false}}}}"
    sizes = ["train_batch_size=8", "max_duration=1ep"]
    return fit(
        f"train_dataset={data}",
        *scoring(data),
        f"datadir={folder}",
        *sizes,
        f"run_name={name}",
        *more,
        code=code,
    )


@pytest.mark.parametrize(
    ("place", "suffix"), [("data", ".gz"), ("data/MNIST/raw", ""), ("data/MNIST/raw", ".gz"), ("data/MNIST", "")]
)
def test_idx_files_read_the_same_wherever_they_lie(place, suffix):
    write_mnist("plain", GREY, LABELS)
    write_mnist(place, GREY, LABELS, suffix)
    train_on("mnist", "plain")
    train_on("mnist", "data", name="b")
    assert records("a") == records("b")


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        ("", lambda data: data[:-1], "truncated"),
        ("", lambda data: data[:6], "truncated"),
        ("", lambda data: b"", "truncated"),
        ("", lambda data: data + b"x", "longer"),
        ("", lambda data: b"<html>not found, sorry</html>", "not an IDX file"),
        ("", lambda data: data[:4] + b"\xff" * 12 + data[16:], "impossible shape"),
        (".gz", lambda data: data[: len(data) // 2], "truncated"),
        (".gz", lambda data: data[:-4], "truncated"),
        (".gz", lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:], "damaged"),
    ],
)
def test_a_damaged_idx_file_is_named(suffix, damage, cause):
    write_mnist("data", GREY, LABELS, suffix)
    path = Path(f"data/t10k-images-idx3-ubyte{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    error = train_on("mnist", "data", code=3).result["error"]
    assert error.startswith(f"{path}: ")
    assert cause in error


def test_a_missing_file_is_named_and_not_downloaded_beside_the_users_own(serve):
    assert "absent/train-images-idx3-ubyte" in train_on("mnist", "absent", code=3).err
    write_mnist("data", GREY, LABELS)
    os.remove("data/train-labels-idx1-ubyte")
    ran = train_on("mnist", "data", "train_dataset.download=true", f"train_dataset.mirror={serve('.')}", code=3)
    assert "data/train-labels-idx1-ubyte: no such file" in ran.err


def test_labels_must_go_with_the_images():
    write_mnist("data", GREY, LABELS)
    write_idx("data/train-labels-idx1-ubyte", LABELS[:-1])
    assert "has 39 labels" in train_on("mnist", "data", code=3).err


def python2_pickle(labels_key):
    """The opcodes that Python 2's cPickle wrote into the published files."""

    def text(value):
        return b"U" + bytes([len(value)]) + value

    dtype = (
        b"cnumpy\ndtype\n"
        + text(b"u1")
        + b"K\x00K\x01\x87R(K\x03"
        + text(b"|")
        + b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\nq\x02cnumpy\nndarray\nK\x00\x85" + text(b"b") + b"\x87R"
    state = b"(K\x01K\x28M\x00\x0c\x86" + dtype + b"\x89T" + struct.pack("<I", COLOUR.size) + COLOUR.tobytes() + b"tb"
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in LABELS) + b"e"
    data = b"\x80\x02}q\x01(" + text(b"data") + array + state + text(labels_key.encode()) + labels + b"u."
    assert (pickle.loads(data, encoding="latin1")["data"] == COLOUR).all()
    return data


def write_cifar(key, folder, layout):
    labels_key = "labels" if key == "cifar10" else "fine_labels"
    if layout == "binary":
        coarse = [np.full(40, 19)] if key == "cifar100" else []
        data = np.column_stack([*coarse, LABELS, COLOUR]).astype(np.uint8).tobytes()
    elif layout == "python2":
        data = python2_pickle(labels_key)
    else:
        data = pickle.dumps({"batch_label": "x", labels_key: LABELS.tolist(), "data": COLOUR}, protocol=layout)
    Path(folder).mkdir(parents=True)
    for name in CIFAR_FILES[key]:
        Path(folder, name + (".bin" if layout == "binary" else "")).write_bytes(data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["python2", 2, 4, 5])
@pytest.mark.parametrize(("key", "folder"), [("cifar10", "cifar-10-batches-py"), ("cifar100", "cifar-100-python")])
def test_cifar_pickles_read_as_the_binary_layout_does(key, folder, layout):
    write_cifar(key, "binary", "binary")
    write_cifar(key, f"data/{folder}", layout)
    assert train_on(key, "binary").result["sample"] == (200 if key == "cifar10" else 40)
    train_on(key, "data", name="b")
    assert records("a") == records("b")


def test_cifar_reads_from_its_archive_and_from_gzipped_files():
    write_cifar("cifar10", "plain", 4)
    train_on("cifar10", "plain")
    with tarfile.open("cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add("plain", "cifar-10-batches-py")
    train_on("cifar10", ".", name="b")
    for path in list(Path("plain").iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    train_on("cifar10", "plain", name="c")
    assert records("a") == records("b") == records("c")

    os.truncate("cifar-10-python.tar.gz", 300_000)
    assert "cifar-10-python.tar.gz: the archive is truncated" in train_on("cifar10", ".", name="d", code=3).err


@pytest.mark.parametrize("layout", ["binary", 4])
def test_a_truncated_or_missing_cifar_file_is_named(layout):
    write_cifar("cifar10", "data", layout)
    [path] = Path("data").glob("data_batch_3*")
    os.truncate(path, 5000)
    assert f"{path}: " in train_on("cifar10", "data", code=3).err
    path.unlink()
    assert "data/data_batch_3: no such file" in train_on("cifar10", "data", code=3).err


def test_a_pickle_is_never_executed():
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    write_cifar("cifar100", "data", 4)
    Path("data/train").write_bytes(pickle.dumps({"data": MakesAFolder(), "fine_labels": [1]}))
    assert "data/train: " in train_on("cifar100", "data", code=3).err
    assert not Path("executed").exists()


def download(key, mirror, name="a", code=0):
    return fit(
        f"train_dataset={{{key}: {{mirror: '{mirror}'}}}}",
        "val_dataset=None",
        "max_duration=1ba",
        f"run_name={name}",
        code=code,
    )


def cached_files():
    return sorted(path.name for path in Path("cache").rglob("*") if path.is_file())


@needs_fashion_mnist
def test_a_download_survives_a_dropped_connection_and_happens_once(serve):
    requests = []

    class DropsTheFirst(QuietHandler):
        def copyfile(self, source, target):
            requests.append(self.path)
            target.write(source.read(1000 if len(requests) == 1 else -1))

    mirror = serve(FASHION_MNIST, DropsTheFirst)
    assert "trying again" in download("fashion_mnist", mirror).err
    assert cached_files() == ["train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"]
    download("fashion_mnist", mirror, "b")
    assert len(requests) == 4  # The second asks for a range, which this server does not give.


@pytest.mark.parametrize(
    ("key", "file"), [("mnist", "train-images-idx3-ubyte.gz"), ("cifar100", "cifar-100-python.tar.gz")]
)
def test_a_download_with_a_wrong_checksum_or_address_leaves_nothing(serve, key, file):
    mirror = serve(".")
    assert f"{file}: cannot download: the server answered 404" in download(key, mirror, code=3).err
    shutil.copy("small.yaml", file)
    assert "checksum" in download(key, mirror, code=3).err
    assert cached_files() == []


@needs_fashion_mnist
def test_a_download_shows_a_bar_on_a_terminal(serve):
    class Slow(QuietHandler):
        def copyfile(self, source, target):
            while data := source.read(10_000_000):
                target.write(data)
                time.sleep(0.2)

    ours, theirs = pty.openpty()
    data = f"train_dataset={{fashion_mnist: {{mirror: '{serve(FASHION_MNIST, Slow)}'}}}}"
    command = [TRAINCTL, "fit", "small.yaml", data, "val_dataset=None", "max_duration=1ba"]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.set_blocking(ours, False)
    assert re.search(r"\x1b\[\?7ltrain-images\S+ .*\d+%  [\d.]+ MB  [\d.]+ MB/s", os.read(ours, 65536).decode())


def test_synthetic_samples_stay_on_the_cpu_whichever_device_trains():
    error = fit("train_dataset={mnist: {use_synthetic: true, synthetic_device: gpu}}", code=2).err
    assert "samples are made on the CPU, whichever device trains; write cpu" in error
