"""Times the workloads of tools/bench/gpu_workloads.py in trainctl and in PyTorch, one process at a time."""

import json
import math
import re
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpu_recipes import write_recipe
from gpu_workloads import WINDOWS, WORKLOADS, reduced
from processes import Failure, run
from setting import ROOT, Setting

# What a process that hangs must leave for each of those after it.
RESERVE_S = 15


@dataclass
class Figures:
    device: str  # What the process says that it used: cpu or cuda.
    step_ms: list[float]  # For each window of steps.
    loss: float
    peak_bytes: float | None
    trained_parameters: int

    @property
    def median_ms(self) -> float:
        return statistics.median(self.step_ms)


@dataclass
class Comparison:
    name: str
    ours: Figures | None = None
    theirs: Figures | None = None
    problems: list[str] = field(default_factory=list)
    log: str = ""

    @property
    def speed_up(self) -> float | None:
        if not self.ours or not self.theirs or self.problems:
            return None
        return self.theirs.median_ms / self.ours.median_ms


def time_trainctl(name: str, setting: Setting, deadline: float) -> Figures:
    """Whole `fit` steps, with loading and logging.

    The host runs ahead of the GPU, but it reads each step's loss during the next step. So it is less than a step
    ahead, and after the warm-up equally far at both ends of a window.
    """
    workload = reduced(WORKLOADS[name]) if setting.is_rehearsal else WORKLOADS[name]
    folder = setting.scratch / name
    monitors = {
        "speed_monitor": {"window_size": workload.window},
        "memory_monitor": {"interval": f"{workload.steps}ba"},
    }
    settings = f"device={setting.device}", "save_folder=None", f"callbacks={json.dumps(monitors)}"
    command = setting.trainctl, "fit", write_recipe(workload, folder), *settings
    output = run(command, folder / "trainctl.log", deadline, {"XDG_CACHE_HOME": str(folder / "cache")})

    try:
        records = [json.loads(line) for line in (folder / "a/metrics.jsonl").read_text().splitlines()]
        steps = [record for record in records if "loss/train" in record]
        ends = [steps[(2 + window) * workload.window - 1] for window in range(WINDOWS)]
        [parameters] = re.findall(r"\(([\d,]+) parameters\)", output)
        return Figures(
            device="cuda" if ", 1 GPU, " in output else "cpu",
            step_ms=[1e3 * workload.batch_size / end["throughput/step"] for end in ends],
            loss=ends[-1]["loss/train"],
            peak_bytes=ends[-1].get("memory/peak_resident_mem" if setting.is_rehearsal else "memory/reserved_mem"),
            trained_parameters=int(parameters.replace(",", "")),
        )
    except (OSError, LookupError, ValueError) as error:
        raise Failure(f"its figures cannot be read ({error!r})", output) from error


def time_pytorch(name: str, setting: Setting, deadline: float) -> Figures:
    path = setting.scratch / f"{name}.json"
    options = ["--rehearse"] * setting.is_rehearsal + ["--compile"] * setting.compiles
    command = sys.executable, ROOT / "tools/bench/gpu_peer.py", name, path, *options
    run(command, path.with_suffix(".log"), deadline, {"HF_HUB_OFFLINE": "1"})
    return Figures(**json.loads(path.read_text()))


def reasons_for_distrust(comparison: Comparison, is_rehearsal: bool) -> Iterator[str]:
    ours, theirs = comparison.ours, comparison.theirs
    for side, figures in ("trainctl", ours), ("PyTorch", theirs):
        if figures and figures.device != "cuda" and not is_rehearsal:
            yield f"{side} ran on the CPU"
        if figures and not math.isfinite(figures.loss):
            yield f"{side}'s loss is not finite"
    if ours and theirs and ours.trained_parameters != theirs.trained_parameters:
        yield f"trainctl trains {ours.trained_parameters:,} parameters, and PyTorch {theirs.trained_parameters:,}"


def compare(names: Sequence[str], setting: Setting, deadline: float) -> Iterator[list[Comparison]]:
    """Yields the comparisons so far, after each."""
    comparisons = [Comparison(name) for name in names]
    processes_left = 2 * len(names)
    for comparison in comparisons:
        found: list[Figures | None] = []
        for side, measure in ("trainctl", time_trainctl), ("PyTorch", time_pytorch):
            seconds_left = deadline - time.monotonic()
            seconds = max(seconds_left / processes_left, seconds_left - RESERVE_S * (processes_left - 1))
            processes_left -= 1
            try:
                found.append(measure(comparison.name, setting, time.monotonic() + seconds))
            except Failure as failure:
                found.append(None)
                comparison.problems.append(f"{side}: {failure}")
                comparison.log += failure.log
        comparison.ours, comparison.theirs = found
        comparison.problems += reasons_for_distrust(comparison, setting.is_rehearsal)
        yield comparisons
