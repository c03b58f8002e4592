"""A pytest plugin, which makes a process one of several that share the tests for a real GPU.

Each takes the next test that no other has claimed. Claims and outcomes are files in the folder that GPU_CHECK_FOLDER
names, so they are kept when a worker is killed.
"""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

FOLDER = Path(os.environ["GPU_CHECK_FOLDER"])


def note(node_id: str, status: str, **more: object) -> None:
    event = {"name": node_id, "status": status, "time": time.monotonic()} | more
    with (FOLDER / f"{os.getpid()}.jsonl").open("a") as file:
        file.write(json.dumps(event) + "\n")


def claim(item: pytest.Item) -> bool:
    try:
        (FOLDER / hashlib.sha256(item.nodeid.encode()).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def is_for_a_real_gpu(item: pytest.Item) -> bool:
    return hasattr(item, "callspec") and item.callspec.params.get("gpus") == "real"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    # Resumes are a target of their own, so they go first in case time runs out.
    items[:] = sorted(filter(is_for_a_real_gpu, items), key=lambda item: "resume" not in item.name)
    for item in items:
        note(item.nodeid, "not run")


def note_problem(report: pytest.CollectReport | pytest.TestReport) -> None:
    if report.failed:
        errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
        note(report.nodeid, "failed", reason=errors[0] if errors else "", log=report.longreprtext)
    elif report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "it is expected to fail"
        note(report.nodeid, "skipped", reason=reason.removeprefix("Skipped: "))


def pytest_collectreport(report: pytest.CollectReport) -> None:
    note_problem(report)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    note_problem(report)
    if report.passed and report.when == "call":
        note(report.nodeid, "passed")


def pytest_runtestloop(session: pytest.Session) -> bool:
    for item in filter(claim, session.items):
        note(item.nodeid, "running")
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return True
