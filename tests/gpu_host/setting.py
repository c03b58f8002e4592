"""Where and how the check runs."""

import importlib.metadata
import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path

from processes import Failure, run

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Setting:
    trainctl: Path
    scratch: Path
    is_rehearsal: bool = False
    compiles: bool = False

    @property
    def device(self) -> str:
        return "cpu" if self.is_rehearsal else "gpu"


def count_cores() -> int:
    return len(os.sched_getaffinity(0))


def answer_of(setting: Setting, *command: object, deadline: float) -> str:
    try:
        output = run(command, setting.scratch / "answer.log", min(deadline, time.monotonic() + 20))
    except Failure as failure:
        return f"unknown ({failure})"
    return "; ".join(output.splitlines()) or "none"


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def describe_host(setting: Setting, deadline: float) -> dict[str, str]:
    def ask_driver(query: str) -> str:
        return answer_of(setting, "nvidia-smi", query, "--format=csv,noheader", deadline=deadline)

    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].split(":", 1)[1].strip() if names else platform.machine()
    return {
        "GPU, its memory and its driver": ask_driver("--query-gpu=name,memory.total,driver_version"),
        "Other processes on the GPU": ask_driver("--query-compute-apps=process_name"),
        "Processor": f"{processor}, {count_cores()} cores",
        "System": platform.platform(),
        "trainctl": answer_of(setting, setting.trainctl, "--version", deadline=deadline),
        "Python": platform.python_version(),
    } | {package: version_of(package) for package in ("torch", "transformers", "timm", "pytest")}


def require_device(setting: Setting, deadline: float) -> None:
    """Without it, every test and workload would fail in the same way."""
    command = setting.trainctl, "fit", ROOT / "recipes/quickstart.yaml", f"device={setting.device}", "--dry-run"
    run(command, setting.scratch / "dry_run.log", min(deadline, time.monotonic() + 90))
