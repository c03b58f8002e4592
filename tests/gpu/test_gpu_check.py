"""The command for a GPU host, tests/gpu_host/check.py, on a machine that need not have a GPU."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import benchmark
from benchmark import Comparison, Figures, reasons_for_distrust, time_trainctl
from gpu_workloads import WORKLOADS, reduced
from ranks import is_running
from report import summary
from setting import Setting
from suite import Outcome, Suite
from support import PATIENCE_S, ROOT, TRAINCTL, wait_until
from verdicts import HELD, MISSED, NOT_SHOWN, Results, exit_code, judge

ON_CPU = ROOT / "tests/gpu_host/on_cpu"
FIGURES = Figures("cuda", step_ms=[10, 10, 90], loss=1, peak_bytes=1e9, trained_parameters=5)
RESUME, OTHER = Outcome("test_a_resume_is_exact", "passed"), Outcome("test_other", "passed")


def check(*arguments, code, binary=TRAINCTL):
    command = [sys.executable, ROOT / "tests/gpu_host/check.py", "--output", "out", *arguments]
    env = os.environ | {"GPU_TRAINCTL": binary, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert sorted(os.listdir("out")) == ["failures.log", "report.md", "results.json"], done.stderr
    assert done.returncode == code, done.stdout + done.stderr + Path("out/failures.log").read_text()
    return Path("out/report.md").read_text()


def comparisons(**peer_ms):
    """trainctl takes 10 ms, and PyTorch 20 unless it is named."""
    return [Comparison(name, FIGURES, replace(FIGURES, step_ms=[peer_ms.get(name, 20)])) for name in WORKLOADS]


@pytest.mark.parametrize(
    ("changes", "words", "code"),
    [
        ({}, [HELD, HELD, HELD, HELD], 0),
        ({"tests": [RESUME, replace(OTHER, status="failed")]}, [MISSED, HELD, HELD, HELD], 1),
        ({"tests": [replace(RESUME, status="failed"), OTHER]}, [MISSED, MISSED, HELD, HELD], 1),
        ({"tests": [RESUME, replace(OTHER, status="skipped")]}, [NOT_SHOWN, HELD, HELD, HELD], 3),
        ({"tests": [RESUME, replace(OTHER, status="not run")]}, [NOT_SHOWN, HELD, HELD, HELD], 1),
        ({"tests": [OTHER]}, [HELD, NOT_SHOWN, HELD, HELD], 3),
        ({"tests": []}, [NOT_SHOWN, NOT_SHOWN, HELD, HELD], 3),
        ({"keywords": "resume"}, [NOT_SHOWN, NOT_SHOWN, HELD, HELD], 3),
        ({"comparisons": comparisons(bert=9.99)}, [HELD, HELD, MISSED, HELD], 1),
        ({"comparisons": comparisons(small_gpt=19)}, [HELD, HELD, HELD, MISSED], 1),
        ({"comparisons": comparisons()[1:]}, [HELD, HELD, NOT_SHOWN, HELD], 3),
        ({"comparisons": [replace(comparisons()[0], problems=["no"])]}, [HELD, HELD, MISSED, NOT_SHOWN], 1),
        ({"is_finished": False}, [HELD, HELD, HELD, HELD], 1),
        ({"is_rehearsal": True, "comparisons": comparisons(bert=1)}, [NOT_SHOWN] * 4, 0),
        ({"compiles": True, "tests": [], "comparisons": comparisons(bert=1)}, [HELD], 0),
    ],
)
def test_a_target_holds_only_if_all_of_it_was_shown(changes, words, code):
    results = replace(Results(tests=[RESUME, OTHER], comparisons=comparisons(), is_finished=True), **changes)
    assert [verdict.word for verdict in judge(results)] == words
    assert exit_code(results) == code
    assert ("All targets held" in summary(results)) == (code == 0 and not results.is_rehearsal)


@pytest.mark.parametrize(
    ("changes", "reasons"),
    [
        ({}, []),
        ({"device": "cpu"}, ["trainctl ran on the CPU"]),
        ({"loss": float("nan")}, ["trainctl's loss is not finite"]),
        ({"trained_parameters": 4}, ["trainctl trains 4 parameters, and PyTorch 5"]),
    ],
)
def test_times_of_unlike_work_are_not_compared(changes, reasons):
    comparison = Comparison("bert", replace(FIGURES, **changes), FIGURES)
    assert list(reasons_for_distrust(comparison, is_rehearsal=False)) == reasons


@pytest.mark.parametrize(("binary", "device"), [(TRAINCTL, "cuda"), (ON_CPU, "cpu")], ids=["gpu", "cpu"])
def test_the_benchmark_sees_which_device_trainctl_used(simulated, monkeypatch, tmp_path, binary, device):
    monkeypatch.setenv("GPU_TRAINCTL", TRAINCTL)
    monkeypatch.setattr(benchmark, "WORKLOADS", {"gpt2": reduced(WORKLOADS["gpt2"])})
    assert time_trainctl("gpt2", Setting(Path(binary), tmp_path), time.monotonic() + PATIENCE_S).device == device


MIXED_TESTS = """
import os, subprocess, pytest

@pytest.fixture(params=["simulated", "real"])
def gpus(): pass

@pytest.fixture
def bad_end():
    yield
    assert 3 == 4

def test_hangs(gpus):
    child = subprocess.Popen(["sleep", "1000"], process_group=0)
    open(os.environ["PID_FILE"], "w").write(str(child.pid))
    child.wait()

def test_crashes(gpus): os._exit(0)
def test_passes(gpus): pass
def test_fails(gpus): assert 1 == 2
def test_ends_badly(gpus, bad_end): pass
def test_skips(gpus): pytest.skip("needs two GPUs")
def test_of_the_cpu(): assert False
"""


def test_every_test_gets_its_outcome_though_some_hang_or_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    Path("test_mixed.py").write_text(MIXED_TESTS)
    Path("test_broken.py").write_text("import no_such_module")
    suite = Suite(Setting(Path(TRAINCTL), tmp_path), sorted(tmp_path.glob("test_*.py")))
    *_, outcomes = suite.run(jobs=2, deadline=time.monotonic() + PATIENCE_S, test_limit=3)
    assert {outcome.name.split("test_")[-1]: (outcome.status, outcome.reason) for outcome in outcomes} == {
        "broken.py": ("failed", "ModuleNotFoundError: No module named 'no_such_module'"),
        "hangs[real]": ("failed", "stopped after 3 s"),
        "crashes[real]": ("failed", "pytest ended with exit code 0"),
        "passes[real]": ("passed", ""),
        "fails[real]": ("failed", "assert 1 == 2"),
        "ends_badly[real]": ("failed", "assert 3 == 4"),
        "skips[real]": ("skipped", "needs two GPUs"),
    }
    wait_until(lambda: not is_running(int(Path("pid").read_text())))


def test_without_a_gpu_it_fails_and_says_why():
    assert "trainctl cannot start on the GPU (exit code 5)" in check(code=1)
    assert "--device cpu" in Path("out/failures.log").read_text()


def test_it_ends_with_a_report_though_everything_hangs():
    Path("hangs").write_text('#!/bin/sh\ncase "$*" in *--version | *--dry-run) exit ;; esac\nexec sleep 1000\n')
    Path("hangs").chmod(0o755)
    report = check("--limit", "2", "--jobs", "1", binary="hangs", code=1)
    assert "| Every test passes | MISSED |" in report
    assert "| No workload is slower than eager PyTorch | MISSED |" in report


def test_a_rehearsal_runs_tests_and_both_sides_and_claims_nothing():
    chosen = "--tests", "resume_is_exact_for_a_workload and gpt2", "--workloads", "small_gpt"
    report = check("--rehearse", "--jobs", "1", *chosen, code=0)
    assert "No GPU was used" in report
    assert report.count(f"| {NOT_SHOWN} |") == 4

    results = json.loads(Path("out/results.json").read_text())
    assert [test["status"] for test in results["tests"]] == ["passed"]
    [comparison] = results["comparisons"]
    for figures in comparison["ours"], comparison["theirs"]:
        assert len(figures["step_ms"]) == 3
        assert min(*figures["step_ms"], figures["peak_bytes"]) > 0
