"""Images in the tar shards of WebDataset."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from support import fit, scoring

PIXELS = np.random.default_rng(0).integers(0, 256, (22, 32, 32, 3), np.uint8)
LABELS = np.arange(22) % 10


def write_shards(root, images=PIXELS, labels=LABELS, per_shard=5, ending="png"):
    for split in ("train", "val"):
        Path(root, split).mkdir(parents=True)
        for start in range(0, len(labels), per_shard):
            with tarfile.open(f"{root}/{split}/{start // per_shard:05}.tar", "w") as shard:
                for index in range(start, min(start + per_shard, len(labels))):
                    image = io.BytesIO()
                    Image.fromarray(images[index]).save(image, "JPEG" if ending == "jpg" else ending)
                    for kind, contents in (
                        ("cls", b"%d" % labels[index]),
                        (ending, image.getvalue()),
                        ("json", b"{}"),
                    ):
                        member = tarfile.TarInfo(f"{'long' * 30}/{index:05}.{kind}")
                        member.size = len(contents)
                        shard.addfile(member, io.BytesIO(contents))
        counts = {
            "n_shards": len(labels) // per_shard,
            "samples_per_shard": per_shard,
            "n_leftover": len(labels) % per_shard,
        }
        Path(root, split, "meta.json").write_text(json.dumps(counts))


def fit_shards(remote, *arguments, key="wds_cifar10", settings=None, **options):
    data = json.dumps({key: {"remote": remote, "webdataset_cache_dir": "kept"} | (settings or {})})
    return fit(f"train_dataset={data}", *scoring(data), "train_batch_size=4", *arguments, **options)
