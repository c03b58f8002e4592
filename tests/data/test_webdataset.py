"""The `wds_*` sets, from a folder, over http and from S3."""

from pathlib import Path

import numpy as np
import pytest
from conftest import QuietHandler
from PIL import Image

from s3_server import KEY, SECRET
from shards import LABELS, PIXELS, fit_shards, write_shards
from support import assert_same_run, assert_same_training, column, fit, scoring, write_mnist


def test_cifar_shards_give_the_batches_of_the_plain_set():
    write_shards("shards")
    records = np.hstack([LABELS[:, None], PIXELS.transpose(0, 3, 1, 2).reshape(22, -1)]).astype(np.uint8)
    for number, part in enumerate(np.array_split(records, 5)):
        part.tofile(f"data_batch_{number + 1}.bin")
    records.tofile("test_batch.bin")
    plain = "{cifar10: {datadir: ., shuffle: false}}"
    fit(f"train_dataset={plain}", *scoring(plain), "train_batch_size=4", "run_name=b")
    fit_shards("shards", settings={"shuffle": False})
    assert_same_training("a", "b")


def test_mnist_shards_give_the_batches_of_the_plain_set():
    write_shards("shards", PIXELS[:, :28, :28, 0])
    write_mnist("plain", PIXELS[:, :28, :28, 0], LABELS)
    plain = "{mnist: {datadir: plain, shuffle: false}}"
    fit(f"train_dataset={plain}", *scoring(plain), "train_batch_size=4", "run_name=b")
    fit_shards("shards", key="wds_mnist", settings={"shuffle": False})
    assert_same_training("a", "b")


def test_imagenet_shards_give_the_batches_of_the_plain_set():
    write_shards("shards", labels=np.sort(LABELS))
    for index, label in enumerate(np.sort(LABELS)):
        for split in ("train", "val"):
            Path(f"plain/{split}/{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(PIXELS[index]).save(f"plain/{split}/{label}/{index:02}.png")
    plain = "{imagenet: {datadir: plain, shuffle: false, crop_size: 16}}"
    fit(f"train_dataset={plain}", *scoring(plain), "train_batch_size=4", "run_name=b", "model.num_classes=1000")
    fit_shards("shards", key="wds_imagenet1k", settings={"shuffle": False, "crop_size": 16})
    assert_same_training("a", "b")


def test_a_folder_http_and_s3_give_the_same_run(serve, bucket):
    write_shards("shards", ending="jpg")
    for file in Path("shards").glob("*/*"):
        bucket.client.upload_file(str(file), bucket.name, f"sets/{file.relative_to('shards')}")
    fit_shards("shards")
    fit_shards(serve("shards"), "run_name=http")
    store = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket.port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    fit_shards(f"s3://{bucket.name}/sets/", "run_name=s3", env=store)
    for file in Path("shards").glob("*/meta.json"):
        file.unlink()
    fit_shards("shards", "run_name=bare")
    for run in ("http", "s3", "bare"):
        assert_same_run("a", run)
    assert column("a", "metrics/eval/samples") == [22] * 3


def test_a_shard_is_fetched_once_and_only_when_it_is_reached_and_a_resume_is_exact(serve):
    write_shards("shards")
    asked = []

    class Counting(QuietHandler):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    remote = serve("shards", Counting)
    usual = "train_dataset.shuffle_buffer=4", "num_workers=0", "validate_every_n_epochs=0"
    fit_shards(remote, *usual, "--pause-at", "1ba", code=75)
    assert 1 <= len([path for path in asked if path.endswith(".tar")]) <= 2
    fit_shards(remote, *usual, "--resume")
    fit_shards(remote, *usual, "run_name=b")
    assert_same_run("a", "b")
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (lambda: Path("shards/train/00001.tar").unlink(), {}, "00001.tar: no such file"),
        (
            lambda: Path("shards/train/00001.tar").write_bytes(Path("shards/train/00001.tar").read_bytes()[:5000]),
            {},
            "truncated",
        ),
        (
            lambda: Path("shards/train/00004.tar").replace("shards/train/00001.tar"),
            {"shuffle": False},
            "meta.json says 5",
        ),
        (lambda: Path("shards/train/meta.json").write_text("{}"), {}, "samples_per_shard is missing"),
        (lambda: None, {"n_classes": 3}, "outside 0 to 2"),
        (lambda: None, {"height": 16}, "not 16 by 32"),
    ],
)
def test_bad_shards_are_named(damage, settings, message):
    write_shards("shards")
    damage()
    assert message in fit_shards("shards", "num_workers=0", settings=settings, code=3).result["error"]
