"""Running trainctl for a benchmark."""

import contextlib
import json
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TRAINCTL = Path(__file__).resolve().parents[2] / "build/trainctl"


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


def run(*arguments: object, binary: Path = TRAINCTL) -> Cost:
    """The peak is polled, because `getrusage` would count this process's own."""
    command = [str(binary), *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peak = 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.02)
    if process.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)} failed")
    return Cost(time.perf_counter() - start, peak)


def samples_a_second(recipe: Path, warmup: int, steps: int, *overrides: str, launcher: Sequence[str] = ()) -> float:
    """Of whole `fit` steps after the warm-up, with loading and logging."""
    with tempfile.TemporaryDirectory() as folder:
        timed = [f"max_duration={warmup + steps}ba", f"callbacks={{speed_monitor: {{window_size: {steps}}}}}"]
        command = [
            *launcher,
            str(TRAINCTL),
            "fit",
            str(recipe),
            f"output_dir={folder}",
            "run_name=a",
            *timed,
            *overrides,
        ]
        subprocess.run(command, check=True, capture_output=True)
        lines = [json.loads(line) for line in Path(folder, "a/metrics.jsonl").read_text().splitlines()]
    return float([line["throughput/step"] for line in lines if "throughput/step" in line][-1])


def three_digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def compared(pairs: list[tuple[float, float]]) -> str:
    """Table cells for rounds of (trainctl's time, the peer's): both medians, the median speed-up, and its range."""
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratios = [peer / own for own, peer in pairs]
    speed_up = f"{statistics.median(ratios):.2f}x | {min(ratios):.2f} to {max(ratios):.2f}"
    return f"{three_digits(ours)} | {three_digits(theirs)} | {speed_up}"
