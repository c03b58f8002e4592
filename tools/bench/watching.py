"""What watching a run costs: logging, the profiler, and memory over a million steps. Run it with nothing else going on.

tools/python tools/bench/watching.py [--rounds N] [--baseline BINARY]

BINARY is another build to compare with, such as one from before the profiler.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

import measuring
from measuring import TRAINCTL, run, samples_a_second

MLP = Path(__file__).with_name("mlp.yaml")
STEPS = 2000


def logging_share() -> float:
    """The profiler's own work on those spans is included, so this is an upper bound."""
    with tempfile.TemporaryDirectory() as folder:
        never_traced = ["prof_schedule={cyclic: {skip_first: 1000000}}", "prof_trace_handlers=json"]
        command = [str(TRAINCTL), "fit", str(MLP), "--profile", *never_traced, f"output_dir={folder}"]
        [share] = re.findall(
            r"^logging .* (\S+)%$", subprocess.run(command, check=True, capture_output=True, text=True).stderr, re.M
        )
    return float(share)


def step_time(binary: Path, *overrides: str) -> float:
    measuring.TRAINCTL = binary
    try:
        return 1e3 * 128 / samples_a_second(MLP, 5, STEPS, *overrides)
    finally:
        measuring.TRAINCTL = TRAINCTL


def compare_steps(rounds: int, baseline: Path | None) -> None:
    cases: dict[str, tuple[Path, list[str]]] = {
        "Default": (TRAINCTL, []),
        "Default, again": (TRAINCTL, []),
        "csv, tensorboard, file": (TRAINCTL, ["loggers={csv: {}, tensorboard: {}, file: {log_level: batch}}"]),
        "--profile": (TRAINCTL, ["--profile"]),
    }
    if baseline:
        cases["Baseline"] = (baseline, [])
    times = [{name: step_time(binary, *more) for name, (binary, more) in cases.items()} for _ in range(rounds)]
    print("| Run | ms a step | Against the default | Its range over rounds |\n|---|---|---|---|")
    for name in cases:
        ratios = [one[name] / one["Default"] for one in times]
        median = statistics.median(one[name] for one in times)
        print(f"| {name} | {median:.3f} | {statistics.median(ratios):.3f} | {min(ratios):.2f} to {max(ratios):.2f} |")


def million_steps() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = ["model={mlp: {hidden: [8]}}", "train_batch_size=8", "max_duration=1000000ba", "num_threads=1"]
        watched = [
            "callbacks={memory_monitor: {interval: 50000ba}, speed_monitor: {}}",
            "loggers={csv: {}, tensorboard: {}, file: {}}",
        ]
        run("fit", MLP, *small, *watched, f"output_dir={folder}", "run_name=a")
        with Path(folder, "a/metrics.jsonl").open() as lines:
            sizes = [json.loads(line)["memory/resident_mem"] / 1e6 for line in lines if "memory/" in line]
        print(f"Resident memory: {sizes[0]:.1f} MB at first, {sizes[-1]:.1f} MB at last, at most {max(sizes):.1f}")
        cost = run("report", Path(folder, "a"))
        print(f"Its report: {Path(folder, 'a/report.html').stat().st_size / 1e6:.2f} MB, in {cost.seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--baseline", type=Path)
    args = parser.parse_args()

    shares = [logging_share() for _ in range(args.rounds)]
    print(f"Default logging: {statistics.median(shares)}% of a step ({min(shares)} to {max(shares)})")
    compare_steps(args.rounds, args.baseline)
    million_steps()


if __name__ == "__main__":
    main()
