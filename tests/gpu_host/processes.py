"""Child processes that cannot outlast their time."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path


class Failure(Exception):
    """The message is one line, for the report. `log` has the rest."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Child:
    """It writes to a file, because a grandchild that hangs would keep a pipe open."""

    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] = {}) -> None:
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=log.parent,
                env={**os.environ, **env},
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def end(self) -> None:
        """Kills its whole session, since ranks and a sweep's runs may have process groups of their own."""
        for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    os.kill(pid, signal.SIGKILL)
        # One that is stuck in the GPU's driver never ends.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(0.5)


def run(command: Sequence[object], log: Path, deadline: float, env: Mapping[str, str] = {}) -> str:
    """Returns what the command printed. The deadline is on `time.monotonic`."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise Failure("no time was left for it")
    try:
        child = Child(command, log, env)
    except OSError as error:
        raise Failure(f"{command[0]}: {error.strerror}") from error
    try:
        code = child.process.wait(seconds)
        problem = f"exit code {code}" if code != 0 else None
    except subprocess.TimeoutExpired:
        problem = f"stopped after {seconds:.0f} s"
    finally:
        child.end()
    if problem:
        raise Failure(problem, f"$ {shlex.join(map(str, command))}\n{child.output()}")
    return child.output()
