"""Runs the tests that take the `gpus` fixture on the real GPU, in several processes."""

import itertools
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from processes import Child
from setting import ROOT, Setting

TEST_LIMIT_S = 100.0
# A later status replaces an earlier one, whichever worker reports it.
STATUSES = ["not run", "running", "passed", "skipped", "failed"]


@dataclass
class Outcome:
    name: str
    status: str
    reason: str = ""
    log: str = ""
    seconds: float = 0


class Suite:
    def __init__(self, setting: Setting, files: Sequence[Path], keywords: str = "") -> None:
        self.setting, self.files, self.keywords = setting, files, keywords
        self.folder = setting.scratch / "tests"
        self.folder.mkdir()
        self.numbers = itertools.count()
        self.outcomes: dict[str, Outcome] = {}
        self.started: dict[int, tuple[str, float]] = {}  # Each worker's latest test, and when that began.
        self.lines_read: dict[int, int] = {}

    def start_worker(self) -> Child:
        name = f"worker{next(self.numbers)}"
        options = ["-q", "--tb=short", "-p", "suite_worker", "-p", "no:cacheprovider", "-k", self.keywords]
        options += [f"--config-file={ROOT}/pyproject.toml", f"--rootdir={self.files[0].parent}"]
        options += [f"--basetemp={self.folder / name}"]
        env = {
            "GPU_CHECK_FOLDER": str(self.folder),
            "GPU_TRAINCTL": str(self.setting.trainctl),
            "GPU_REHEARSAL": "1" if self.setting.is_rehearsal else "",
            "OMP_NUM_THREADS": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])),
        }
        return Child([sys.executable, "-m", "pytest", *options, *self.files], self.folder / f"{name}.log", env)

    def record(self, outcome: Outcome) -> None:
        known = self.outcomes.setdefault(outcome.name, outcome)
        if STATUSES.index(outcome.status) > STATUSES.index(known.status):
            self.outcomes[outcome.name] = outcome

    def read_events(self, pid: int) -> None:
        path = self.folder / f"{pid}.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        for event in map(json.loads, whole_lines[self.lines_read.get(pid, 0) :]):
            now = event.pop("time")
            if event["status"] == "running":
                self.started[pid] = event["name"], now
            self.record(Outcome(**event, seconds=now - self.started.get(pid, ("", now))[1]))
        self.lines_read[pid] = len(whole_lines)

    def running_in(self, worker: Child) -> Outcome | None:
        self.read_events(worker.process.pid)
        name, start = self.started.get(worker.process.pid, ("", 0))
        if name not in self.outcomes or self.outcomes[name].status != "running":
            return None
        self.outcomes[name].seconds = time.monotonic() - start
        return self.outcomes[name]

    def retire(self, worker: Child, cause: str) -> bool:
        """Returns whether it was in a test, which has then failed."""
        code = worker.process.poll()
        worker.end()
        if test := self.running_in(worker):
            self.record(Outcome(test.name, "failed", cause, worker.output(), test.seconds))
            return True
        has_collected = self.lines_read[worker.process.pid] > 0
        if not has_collected or code not in (None, 0, 1):  # 1 is for tests that failed.
            self.record(Outcome("pytest", "failed", cause, worker.output()))
        return False

    def run(self, jobs: int, deadline: float, test_limit: float = TEST_LIMIT_S) -> Iterator[list[Outcome]]:
        """Yields the outcomes so far, several times a second. A test that hangs costs its worker, which is replaced."""
        workers = [self.start_worker() for _ in range(jobs)]
        try:
            while workers:
                time.sleep(0.2)
                for worker in list(workers):
                    code, test = worker.process.poll(), self.running_in(worker)
                    if code is not None:
                        cause = "no test was chosen" if code == 5 else f"pytest ended with exit code {code}"
                    elif time.monotonic() > deadline:
                        cause = "stopped when the tests' time ran out"
                    elif test and test.seconds > test_limit:
                        cause = f"stopped after {test_limit:.0f} s"
                    else:
                        continue
                    workers.remove(worker)
                    if self.retire(worker, cause) and time.monotonic() < deadline:
                        workers.append(self.start_worker())
                yield list(self.outcomes.values())
        finally:
            for worker in workers:
                worker.end()
