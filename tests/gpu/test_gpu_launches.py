"""On the simulated GPU, a step launches no more operators than PyTorch's tuned loop does.

The models have their full depth, so that the layers' operators weigh as they do in the benchmark. PyTorch must be of
LibTorch's version to run on that library: PEER_ENV names the folder of tools/environments/bench.yml.
"""

import functools
import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from gpu_recipes import write_recipe
from gpu_workloads import variants
from support import PATIENCE_S, ROOT, is_sanitized, trainctl

pytestmark = [
    pytest.mark.skipif("PEER_ENV" not in os.environ, reason="needs PyTorch of LibTorch's version in PEER_ENV"),
    pytest.mark.skipif(is_sanitized, reason="Python cannot load a library that is built with sanitizers"),
]

WORKLOADS = variants(keeps_depth=True)
ALLOCATIONS = {"empty", "empty_strided", "resize_", "set_"}
VIEWS = {"view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"}


def launches(log):
    names = (line.split("aten::")[1].split()[0] for line in log.splitlines() if "aten::" in line)
    return Counter(name for name in names if name not in ALLOCATIONS | VIEWS)


def launches_a_step(log_of_2_steps, log_of_4_steps):
    """The set-up is in both, and so cancels."""
    return {name: count / 2 for name, count in (launches(log_of_4_steps) - launches(log_of_2_steps)).items()}


@functools.cache
def peer_logs():
    """One process runs all the workloads, because most of its time goes into imports."""
    command = [Path(os.environ["PEER_ENV"], "bin/python"), ROOT / "tests/support/peer_launches.py"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tools/bench"), "SIMULATED_GPU_LOG": "peer.log"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def own_logs(workload):
    recipe = write_recipe(workload, Path("workload"))
    for steps in (2, 4):
        settings = "device=gpu", f"max_duration={steps}ba", f"run_name=of{steps}", "save_folder=None"
        trainctl("fit", recipe, *settings, env={"SIMULATED_GPU_LOG": f"{steps}.log"})
        yield Path(f"{steps}.log").read_text()


def table(ours, theirs):
    """The operators that trainctl has most in excess come first."""
    rows = [(name, ours.get(name, 0), theirs.get(name, 0)) for name in sorted(ours | theirs)]
    rows.sort(key=lambda row: row[2] - row[1])
    rows.append(("in all", sum(ours.values()), sum(theirs.values())))
    lines = [f"{name:<52}{own:>9g}{peer:>9g}" for name, own, peer in rows]
    return "\n".join([f"{'launches a step':<52}{'trainctl':>9}{'PyTorch':>9}", *lines])


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_launches_no_more_than_pytorchs_tuned_loop(simulated, name):
    short, long = peer_logs()[name]
    ours, theirs = launches_a_step(*own_logs(WORKLOADS[name])), launches_a_step(short, long)
    counts = table(ours, theirs)
    print(counts)  # `pytest -rP` shows it.

    # A peer that fell back to plain operators would be easy to beat.
    assert long.count("wait ") == short.count("wait "), "PyTorch's loop waits for the GPU"
    assert "_softmax" not in theirs, counts
    assert theirs.keys() & {"_fused_adamw_", "_fused_sgd_"}, counts
    assert "_foreach_norm" in theirs or not WORKLOADS[name].grad_clip_norm, counts

    own_total, peer_total = sum(ours.values()), sum(theirs.values())
    assert 0 < own_total <= peer_total, counts
