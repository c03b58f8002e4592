"""A peer that stays alive between rounds, so that it loads and compiles once. Both sides of its pipe."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self


def serve(take_steps: Callable[[int], object]) -> None:
    """Each line of the input is a number of steps to time."""
    for line in sys.stdin:
        start = time.perf_counter()
        take_steps(int(line))
        milliseconds = 1e3 * (time.perf_counter() - start) / int(line)
        peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        print(json.dumps({"ms_per_step": milliseconds, "peak_bytes": peak}), flush=True)


class Peer:
    def __init__(self, command: Sequence[object]) -> None:
        self.process = subprocess.Popen([*map(str, command)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.peak_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def ms_per_step(self, steps: int) -> float:
        assert self.process.stdin
        assert self.process.stdout
        print(steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"{self.process.args!r} failed")
        figures = json.loads(answer)
        self.peak_bytes = figures["peak_bytes"]
        time.sleep(0.3)  # Its threads spin for a while.
        return float(figures["ms_per_step"])
