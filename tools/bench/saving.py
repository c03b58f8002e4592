"""Measure what a save of 500 MB of state costs the loop: the stall beside a plain memory copy, and the peak memory.

tools/python tools/bench/saving.py
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from measuring import TRAINCTL, run

BATCH, INTERVAL = 8, 60  # Long enough for one write to end before the next save.
RECIPE = f"""
model: {{mlp: {{hidden: [6400, 6400]}}}}
train_dataset: {{synthetic: {{shape: [100], num_samples: 100000}}}}
optimizer: adamw
train_batch_size: {BATCH}
max_duration: {6 * INTERVAL}ba
save_interval: {INTERVAL}ba
callbacks: {{speed_monitor: {{window_size: 1}}}}
"""


def fit(folder: Path, name: str, *overrides: str) -> int:
    """Return the peak memory in bytes."""
    return run("fit", folder / "recipe.yaml", f"output_dir={folder}", f"run_name={name}", *overrides).peak_bytes


def copy_seconds(size: int) -> float:
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        np.copyto(target, source)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def least_gap_seconds(folder: Path) -> float:
    """The mean time between saves when `save_max_gap` asks for them all the time."""
    endless = ["max_duration=1000ep", "save_interval=1000ep", "save_max_gap=0.001s", "python_log_level=debug"]
    command = [str(TRAINCTL), "fit", str(folder / "recipe.yaml"), f"output_dir={folder}", "run_name=timed", *endless]
    times: list[float] = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        for line in process.stderr:
            if line.startswith("saved "):
                times.append(time.perf_counter())
            if len(times) == 4:
                process.kill()
    return (times[3] - times[0]) / 3


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(RECIPE)
        extra_memory = fit(folder, "saving") - fit(folder, "plain", "save_folder=None", "max_duration=20ba")
        size = (folder / "saving/checkpoints/latest-rank0").stat().st_size
        lines = map(json.loads, (folder / "saving/metrics.jsonl").read_text().splitlines())
        seconds = {line["batch"]: BATCH / line["throughput/step"] for line in lines if "throughput/step" in line}
        gap = least_gap_seconds(folder)
    usual = statistics.median(seconds.values())
    stall = statistics.median(value for batch, value in seconds.items() if batch % INTERVAL == 1) - usual
    in_all = (sum(seconds.values()) - usual * len(seconds)) / 5
    copy = copy_seconds(size)
    print(f"state: {size / 1e6:.0f} MB; a step: {1e3 * usual:.0f} ms; a memory copy: {1e3 * copy:.0f} ms")
    print(f"the step after a save takes {1e3 * stall:.0f} ms longer, {stall / copy:.2f} copies")
    print(f"with the writer's share of the cores, a save costs {1e3 * in_all:.0f} ms in all")
    print(f"timed saves are at least {gap:.0f} s apart, so they take at most {in_all / gap:.1%} of a run")
    print(f"peak memory grows by {extra_memory / 1e6:.0f} MB, {extra_memory / size:.2f} copies")


if __name__ == "__main__":
    main()
