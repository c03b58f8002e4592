"""Time the fast recipes' whole commands, for three seeds, against their baselines. Run it with nothing else going on.

    TEST_DATA_DIR=... tools/python tools/bench/time_to_quality.py [TASK...] [--only recipe|baseline] [--avx2]

shakespeare    to a validation loss of 1.88, against peer_nanogpt.py. It reads data/tinyshakespeare.txt in TEST_DATA_DIR
fashion_mnist  to 93% on the test set, against fashion_mnist_layers.yaml up to its first epoch with that accuracy

A baseline runs once, and takes about a minute and a half. The exit code is 1 if a seed misses its mark.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import TRAINCTL, run
from speed import HELD_TO_AVX2

HERE = Path(__file__).resolve().parent
RECIPES = HERE.parents[1] / "recipes"
SHAKESPEARE = Path(os.environ.get("TEST_DATA_DIR", "."), "data/tinyshakespeare.txt")
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
SEEDS = 1, 2, 3


@dataclass
class Outcome:
    seconds: float
    score: float


@dataclass
class Task:
    data: str
    metric: str
    mark: float
    is_loss: bool
    baseline: Callable[["Task", Path], Outcome]

    def is_reached(self, score: float) -> bool:
        return score <= self.mark if self.is_loss else score >= self.mark


def nanogpt(_task: Task, _binary: Path) -> Outcome:
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, HERE / "peer_nanogpt.py", SHAKESPEARE])
    return Outcome(time.perf_counter() - start, json.loads(printed)["loss"])


def layers_recipe(task: Task, binary: Path) -> Outcome:
    """It is ended when it reports the mark."""
    with tempfile.TemporaryDirectory() as folder:
        command = binary, "fit", RECIPES / "fashion_mnist_layers.yaml", task.data, f"output_dir={folder}"
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr or ():
                found = re.match(r"epoch .* eval/Accuracy (\S+)", line)
                if found and task.is_reached(float(found[1])):
                    process.kill()
                    print(f"fashion_mnist_layers.yaml: {line}", end="", file=sys.stderr)
                    return Outcome(time.perf_counter() - start, float(found[1]))
    raise RuntimeError(f"fashion_mnist_layers.yaml ended below {task.mark}, with exit code {process.returncode}")


TASKS = {
    "shakespeare": Task(f"path={SHAKESPEARE}", "metrics/eval/HFCrossEntropy", 1.88, True, nanogpt),
    "fashion_mnist": Task(f"datadir={FASHION_MNIST}", "metrics/eval/Accuracy", 0.93, False, layers_recipe),
}


def fast_recipe(name: str, seed: int) -> Outcome:
    task = TASKS[name]
    with tempfile.TemporaryDirectory() as folder:
        cost = run(
            "fit", RECIPES / f"{name}_fast.yaml", task.data, f"seed={seed}", f"output_dir={folder}", "run_name=a"
        )
        result = json.loads(Path(folder, "a/result.json").read_text())
    return Outcome(cost.seconds, result["metrics"][task.metric])


def cells(outcomes: Sequence[Outcome]) -> str:
    scores = ", ".join(f"{outcome.score:.4f}" for outcome in outcomes)
    return scores + " | " + ", ".join(f"{outcome.seconds:.1f}" for outcome in outcomes)


def speed_up(ours: Sequence[Outcome], theirs: Sequence[Outcome]) -> str:
    if not ours or not theirs:
        return ""
    own, other = (statistics.median(outcome.seconds for outcome in outcomes) for outcomes in (ours, theirs))
    return f"{other / own:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", choices=TASKS)
    parser.add_argument("--only", choices=["recipe", "baseline"])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2")
    parser.add_argument("--baseline-binary", type=Path, default=TRAINCTL, help="another build, for Fashion-MNIST's")
    args = parser.parse_args()
    if args.avx2:
        os.environ.update(HELD_TO_AVX2)

    print("| Task | Mark | Scores | Seconds | Baseline's score | Its seconds | Speed-up of the median |")
    print(f"{'|---' * 7}|")
    missed = []
    for name in args.tasks or TASKS:
        task = TASKS[name]
        ours = [] if args.only == "baseline" else [fast_recipe(name, seed) for seed in args.seeds]
        theirs = [] if args.only == "recipe" else [task.baseline(task, args.baseline_binary)]
        print(f"| `{name}` | {task.mark} | {cells(ours)} | {cells(theirs)} | {speed_up(ours, theirs)} |", flush=True)
        if not all(task.is_reached(outcome.score) for outcome in ours):
            missed.append(name)
    if missed:
        sys.exit(f"a seed missed the mark: {', '.join(missed)}")


if __name__ == "__main__":
    main()
