"""What knowing its data adds to a run that loads, splits and takes one step, against a build without fingerprints.

tools/python tools/bench/fingerprints.py OTHER_TRAINCTL [--rounds 7]
"""

import argparse
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from measuring import TRAINCTL, run
from table_loading import write_tables

RECIPE = """
optimizer: adam
train_batch_size: 8
max_duration: 1ba
val_fraction: 0.01
eval_subset_num_batches: 1
save_folder: None
"""
MLP = "model={mlp: {hidden: [8]}}"
GPT = "model={gpt2: {model_config: {n_layer: 1, n_head: 1, n_embd: 8, n_positions: 64}}}"
# The model, the data, and whether the token cache is emptied first.
CASES = {
    "A CSV of 1,000,000 rows": (MLP, "{table: {path: t.csv, target: y}}", False),
    "The same as Parquet": (MLP, "{table: {path: t.parquet, target: y}}", False),
    "200 MB of text, tokenised as bytes": (GPT, "{text: {path: t.txt}}", True),
    "The same from the token cache": (GPT, "{text: {path: t.txt}}", False),
    "20,000 JPEGs": (MLP, "{image_folder: {path: images, crop_size: 32}}", False),
    "400 MB of arrays": (MLP, "{tensors: {path: t.npz}}", False),
}


def write_data() -> None:
    draw = np.random.default_rng(0)
    write_tables(Path())
    characters = np.frombuffer(b"etaoinshrdlu    " * 4 + b"\n", np.uint8)
    characters[draw.integers(len(characters), size=200_000_000, dtype=np.uint8)].tofile("t.txt")
    for number in range(20_000):
        path = Path(f"images/{number % 10}/{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw.integers(256, size=(24, 32, 3), dtype=np.uint8)).resize((500, 375)).save(path)
    np.savez("t.npz", inputs=draw.random((100_000, 1000), np.float32), targets=draw.integers(10, size=100_000))


def seconds(binary: Path, model: str, data: str, is_cold: bool) -> float:
    os.environ["XDG_CACHE_HOME"] = cache = str(Path("cache", str(binary == TRAINCTL)).resolve())
    if is_cold:
        shutil.rmtree(cache, ignore_errors=True)
    return run("fit", "r.yaml", model, f"train_dataset={data}", "run_name=a", "--save_overwrite", binary=binary).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_data()
        Path("r.yaml").write_text(RECIPE)
        print("| Data | Without, s | With, s | Added |\n|---|---|---|---|")
        for name, case in CASES.items():
            pairs = [(seconds(args.other, *case), seconds(TRAINCTL, *case)) for _ in range(args.rounds)]
            without, with_them = (statistics.median(times) for times in zip(*pairs, strict=True))
            added = statistics.median(new / old - 1 for old, new in pairs)
            print(f"| {name} | {without:.2f} | {with_them:.2f} | {added:.0%} |", flush=True)


if __name__ == "__main__":
    main()
