"""Time and peak memory of a run that loads 1,000,000 rows of 50 columns and takes one step, and of `predict` on them.

tools/python tools/bench/table_loading.py
"""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from measuring import run

ROWS = 1_000_000
RECIPE = "{model: mlp, optimizer: adam, train_batch_size: 256, max_duration: 1ba, val_fraction: 0.01}"


def write_tables(folder: Path) -> None:
    """40 columns of six-digit numbers, 4 of integers, 5 of categories, and the class."""
    draw = np.random.default_rng(0)
    towns = np.array([f"Town {number}" for number in range(20)])
    columns: dict[str, object] = {f"x{n}": draw.normal(size=ROWS).round(5) for n in range(40)}
    columns |= {f"n{n}": draw.integers(10_000, size=ROWS) for n in range(4)}
    columns |= {f"c{n}": draw.choice(towns, ROWS) for n in range(5)} | {"y": draw.integers(3, size=ROWS)}
    table = pa.table(columns)
    pyarrow.csv.write_csv(table, folder / "t.csv")
    pyarrow.parquet.write_table(table, folder / "t.parquet")
    with (folder / "t.csv").open("rb") as plain, gzip.open(folder / "t.csv.gz", "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)
    with (folder / "t.jsonl").open("w") as lines:
        for batch in table.to_batches(10_000):
            lines.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tables(folder)
        (folder / "recipe.yaml").write_text(RECIPE)
        print("| File | Size, MB | `fit`, s | Its peak, MB | `predict`, s | Its peak, MB |\n|---|---|---|---|---|---|")
        for file in sorted(folder.glob("t.*")):
            data = f"train_dataset={{table: {{path: {file}, target: y}}}}"
            fit = run("fit", folder / "recipe.yaml", data, f"output_dir={folder}", "run_name=a", "--save_overwrite")
            predict = run("predict", folder / "a/checkpoints/latest-rank0", file)
            costs = " | ".join(f"{cost.seconds:.1f} | {cost.peak_bytes / 1e6:.0f}" for cost in (fit, predict))
            print(f"| {file.name} | {file.stat().st_size / 1e6:.0f} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
