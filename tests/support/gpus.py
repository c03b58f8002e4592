"""The GPUs that tests run on: the simulated one of tests/simulated_gpu, and real ones if there are any."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import support
from support import BUILD, ROOT

CUDA_BINARY = Path(os.environ.get("GPU_TRAINCTL", ROOT / "build-cuda/trainctl")).resolve()
# `tests/gpu_host/check.py --rehearse` puts the CPU in the real GPU's place.
IS_REHEARSAL = bool(os.environ.get("GPU_REHEARSAL"))
not_rehearsed = pytest.mark.skipif(IS_REHEARSAL, reason="a CPU cannot stand in for the GPU here")


@functools.cache
def real_gpus():
    if not shutil.which("nvidia-smi") or not CUDA_BINARY.is_file():
        return 0
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.count("UUID: GPU")


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libsimulated_gpu.so")  # That variable cannot hold a path with a space.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(params=["simulated", "real"])
def gpus(request, monkeypatch):
    """How many there are."""
    if request.param == "simulated":
        request.getfixturevalue("simulated")
        return 2
    if IS_REHEARSAL:
        monkeypatch.setattr(support, "TRAINCTL", str(ROOT / "tests/gpu_host/on_cpu"))
        return 2
    if not real_gpus():
        pytest.skip("needs a GPU and a build with CUDA")
    monkeypatch.setattr(support, "TRAINCTL", str(CUDA_BINARY))
    return real_gpus()


GPU = "device=gpu", "deterministic_mode=true"


def operators_of(run, *arguments):
    Path("operators").unlink(missing_ok=True)
    run(*arguments, "device=gpu", "save_overwrite=true", env={"SIMULATED_GPU_LOG": "operators"})
    return Path("operators").read_text().splitlines()
