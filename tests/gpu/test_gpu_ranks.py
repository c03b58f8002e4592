"""Several ranks on GPUs, ranks that get stuck, and the GPUs of a sweep.

The simulated GPU comes with the simulated NCCL of tests/simulated_nccl.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import re
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import QuietHandler

from language import NO_DROPOUT, fit_text, from_config, sentences, write_records
from ranks import ENDLESS, INTERLEAVED, PIPELINE, ZERO_1, ZERO_2, ZERO_3, free_port
from support import BUILD, LATEST, column, finish, fit, scoring, start, trainctl, wait_until

GPU = "device=gpu", "deterministic_mode=true"
DATA = "{tensors: {path: t.npz, drop_last: false}}"
# All its activations have one size, so a message that reached the wrong receive would pass for the right one.
NET = "[linear: 8, tanh, repeat: {times: 3, net: [residual: [linear: 8, tanh]]}, linear]"
RUN = (
    *(f"train_dataset={DATA}", *scoring(DATA), f"model={{layers: {NET}}}", "train_batch_size=24", "max_duration=1ep"),
    *("grad_clip_norm=0.3", "optimizer={sgd: {lr: 0.3, momentum: 0.9}}"),
)
LAYOUTS = {
    "data parallel": (2, "grad_accum=2"),
    "averaged afterwards": (2, "ddp_sync_strategy=forced_sync"),
    "ZeRO 1": (2, ZERO_1),
    "ZeRO 2": (2, ZERO_2),
    "ZeRO 3": (3, ZERO_3),
    "1f1b": (2, PIPELINE),
    "1f1b in three stages": (3, "pipeline={stages: 3}"),
    "interleaved": (2, INTERLEAVED),
    "interleaved in three stages": (3, "pipeline={stages: 3, schedule: interleaved}"),
    "pipelines side by side, with ZeRO": (4, INTERLEAVED, ZERO_1),
}


@pytest.fixture(autouse=True)
def arrays():
    inputs = np.random.default_rng(0).normal(size=(101, 6))
    np.savez("t.npz", inputs=inputs, targets=inputs[:, :3].argmax(1))


@pytest.fixture
def need_gpus(gpus, monkeypatch):
    def need(count):
        if "simulated" in os.environ.get("LD_PRELOAD", ""):
            monkeypatch.setenv("SIMULATED_GPU_COUNT", str(count))
        elif gpus < count:
            pytest.skip(f"needs {count} GPUs")

    return need


def assert_same_losses(first, second):
    assert column(second, "loss/train") == pytest.approx(column(first, "loss/train"), rel=1e-3)
    key = "metrics/eval/CrossEntropy"
    assert column(second, key) == pytest.approx(column(first, key), rel=1e-3)


def logged(run, *arguments, env=None):
    """The simulated GPUs' log."""
    Path("operators").unlink(missing_ok=True)
    run(*arguments, "save_overwrite=true", env={"SIMULATED_GPU_LOG": "operators"} | (env or {}))
    return Path("operators").read_text().splitlines()


def starting_with(word, lines):
    return sorted(line for line in lines if line.startswith(word))


def fit_gpt2(*arguments, **options):
    """Its embedding is tied to its head, and its batches differ in length."""
    write_records("t.jsonl", [{"prompt": text, "completion": text} for text in sentences(40, most=4)])
    data = {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 48}}
    return fit_text(from_config("gpt2", **NO_DROPOUT["gpt2"]), data, *arguments, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_over_nccl_gives_the_losses_of_one_process(need_gpus, layout):
    ranks, *settings = LAYOUTS[layout]
    need_gpus(ranks)
    fit(*RUN)
    assert "through the host" not in fit(*RUN, *GPU, "-n", ranks, *settings, "run_name=b").err
    assert_same_losses("a", "b")


@pytest.mark.parametrize("layout", [PIPELINE, INTERLEAVED])
def test_tied_weights_and_changing_shapes_cross_the_stages(need_gpus, layout):
    need_gpus(2)
    fit_gpt2("val_fraction=0.2", "max_duration=5ba")
    fit_gpt2("val_fraction=0.2", "max_duration=5ba", *GPU, "-n", 2, layout, "run_name=b")
    assert_same_losses("a", "b")


@pytest.mark.parametrize("frozen", [[], ["lora={rank: 2, on_random_weights: true}", "frozen_dtype=nf4"]])
def test_gathered_weights_in_bf16_give_the_losses_of_one_gpu(need_gpus, frozen):
    need_gpus(2)
    fit_gpt2(*GPU, "precision=bf16", *frozen)
    fit_gpt2(*GPU, "precision=bf16", *frozen, "-n", 2, ZERO_3, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=2e-3)


@pytest.mark.parametrize(
    ("layout", "operation"),
    [
        ("grad_accum=2", "all_reduce"),
        (ZERO_1, "all_gather"),
        (ZERO_2, "reduce_scatter"),
        (ZERO_3, "all_gather"),
        (PIPELINE, "send"),
    ],
)
def test_no_step_takes_tensors_through_the_host(simulated, layout, operation):
    short, long = (logged(fit_gpt2, *GPU, "-n", 2, layout, f"max_duration={steps}ba") for steps in (2, 5))
    assert starting_with("wait", long) == starting_with("wait", short)
    assert len(starting_with(f"nccl {operation} ", long)) > len(starting_with(f"nccl {operation} ", short))


@pytest.mark.parametrize("layout", ["grad_accum=2", ZERO_3, INTERLEAVED])
def test_another_release_of_nccl_is_not_used_and_tensors_pass_through_the_host(simulated, layout):
    env = {"SIMULATED_NCCL_VERSION": "23001", "SIMULATED_GPU_LOG": "operators"}
    fit(*RUN)
    err = fit(*RUN, *GPU, "-n", 2, layout, "run_name=b", env=env).err
    assert err.count("through the host, which is slow: NCCL is 2.30, but trainctl was built for 2.28") == 1
    assert "nccl" not in Path("operators").read_text()
    assert_same_losses("a", "b")


def test_if_one_machine_lacks_nccl_none_uses_it(simulated):
    meeting = "--world_size=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"
    nodes = [
        start("fit", "small.yaml", *RUN, *GPU, *meeting, f"--node_rank={node}", env=os.environ | own)
        for node, own in enumerate([{}, {"SIMULATED_NCCL_VERSION": "23001"}])
    ]
    assert "another rank cannot use NCCL" in finish(nodes[0], 0).err
    finish(nodes[1], 0)


def test_nccl_is_told_to_repeat_its_sums_only_in_deterministic_mode(simulated):
    for settings, algorithms in [(GPU, "^NVLS"), (GPU[:1], "any")]:
        lines = logged(fit, *RUN, *settings, "-n", 2, env={"SIMULATED_NCCL_VERSION": "22803"})
        assert starting_with("nccl connect", lines) == 2 * [f"nccl connect {algorithms}"]


def test_nccl_that_cannot_connect_stops_the_run_before_its_data_is_read(simulated):
    Path("t.npz").write_text("not an archive")
    error = fit(*RUN, *GPU, "-n", 2, env={"SIMULATED_NCCL_FAULT": "connect"}, code=5).result["error"]
    assert "NCCL cannot connect the GPUs (unhandled system error); run with NCCL_DEBUG=WARN" in error


# Stuck ranks


def test_a_rank_that_is_stuck_in_a_read_is_named():
    """Its heartbeat goes on, so `dist_timeout` does not find it."""
    meeting = "--world_size=2", "--master_addr=127.0.0.1", f"--master_port={free_port()}"
    Path("other").mkdir()
    shutil.copy("small.yaml", "other")
    os.mkfifo("other/t.npz")
    nodes = [
        start("fit", "small.yaml", *RUN, *meeting, f"--node_rank={node}", "collective_timeout=2", cwd=folder)
        for node, folder in enumerate([".", "other"])
    ]
    error = finish(nodes[0], 5).result["error"]
    assert re.match(r"rank 1: is stuck: it has done no work and kept rank 0 waiting in \w+ for 2 s", error)
    assert error in finish(nodes[1], 5).err


@pytest.mark.parametrize("layout", ["grad_accum=1", ZERO_2])
def test_a_gpu_that_hangs_is_named_though_its_host_spins(simulated, layout):
    settings = *GPU, *ENDLESS, "-n", 2, layout, "collective_timeout=2"
    error = fit(*settings, env={"SIMULATED_NCCL_FAULT": "hang"}, code=5).result["error"]
    assert error.startswith("rank 1: its GPU is stuck")


def test_a_rank_that_downloads_slowly_is_not_stuck(serve):
    class Slow(QuietHandler):
        def copyfile(self, source, target):
            data = source.read()
            for piece in np.array_split(np.frombuffer(data, np.uint8), 40):
                time.sleep(0.2)
                target.write(piece.tobytes())

    fit("hidden=[512]", "max_duration=1ba")
    loading = f"load_path={serve('.', Slow)}/{LATEST}", "--load_weights_only"
    fit("hidden=[512]", "max_duration=1ba", "-n", 2, "collective_timeout=2", *loading, "run_name=b")


def test_a_rank_that_waits_for_a_command_is_not_stuck():
    callback = {"command": {"args": ["sleep", "7"], "events": ["fit_start"]}}
    fit("-n", 2, "collective_timeout=2", "max_duration=1ba", f"callbacks={json.dumps(callback)}")


def test_a_rank_that_waits_for_another_process_to_tokenise_is_not_stuck():
    fit_gpt2()
    [lock] = Path("cache").rglob("*.lock")
    for entry in set(lock.parent.iterdir()) - {lock}:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def release(held):
        wait_until(lock.with_suffix(".sources").exists)  # It is written just before the wait.
        time.sleep(6)
        held.close()

    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        threading.Thread(target=release, args=[held]).start()
        assert "waiting for another process" in fit_gpt2("-n", 2, "collective_timeout=2", "run_name=b").err


# Finding CUDA


def test_a_missing_gpu_is_traced_to_the_driver_or_to_libtorch():
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("needs a machine without NVIDIA's driver")
    assert "has no NVIDIA driver (libcuda.so.1)" in fit("device=gpu", code=5).result["error"]
    assert "warning" not in fit("device=auto", "--dry-run").err

    maths = next(word for word in Path("/proc/self/maps").read_text().split() if "/libm.so" in word)
    Path("libcuda.so.1").symlink_to(maths)
    with_driver = {"LD_LIBRARY_PATH": os.getcwd()}
    cause = "no GPU can be used" if (BUILD / "libtrainctl_nccl.so").exists() else "has no CUDA"
    assert cause in fit("device=gpu", env=with_driver, code=5).result["error"]
    assert re.search(f"warning: device auto: using the CPU, as .*{cause}", fit("device=auto", env=with_driver).err)


# Sweeps

# Each run's rank 0 notes the event and the GPU that it sees, and then waits until $1 runs have begun.
NOTE = """
echo "$(grep -o 'fit_[a-z]*' | head -1) $CUDA_VISIBLE_DEVICES" >>uses
while [ "$(grep -c fit_start uses)" -lt "$1" ]; do sleep 0.05; done
"""


def gpu_uses(*arguments, points=4, overlap=1, env=None):
    """The GPU of each run in the order that they began, and the most runs that any one had at a time.

    The first runs wait until `overlap` of them have begun.
    """
    Path("note.sh").write_text(NOTE)
    command = {"args": ["sh", "note.sh", str(overlap)], "events": ["fit_start", "fit_end"], "timeout": 120}
    callback = f"callbacks={json.dumps({'command': command | {'on_failure': 'stop'}})}"
    grid = "--grid", "seed=" + ",".join(map(str, range(points)))
    ran = trainctl("sweep", "small.yaml", "max_duration=2ba", callback, *grid, *arguments, "--format=json", env=env)
    assert [row["status"] for row in json.loads(ran.out)] == points * ["finished"]
    begun, running, most = [], [], 0
    for event, gpu in map(str.split, Path("uses").read_text().splitlines()):
        if event == "fit_start":
            begun.append(gpu)
            running.append(gpu)
            most = max(most, running.count(gpu))
        else:
            running.remove(gpu)
    return begun, most


@pytest.mark.parametrize(("device", "jobs"), [("gpu", 2), ("auto", 4)])
def test_a_sweep_gives_each_run_its_own_gpu_and_hands_it_on(simulated, device, jobs):
    begun, most = gpu_uses(f"device={device}", "-j", jobs, overlap=2)
    assert (set(begun), len(begun), most) == ({"0", "1"}, 4, 1)


def test_a_sweeps_devices_count_within_those_that_are_visible(simulated):
    env = {"SIMULATED_GPU_COUNT": "8", "CUDA_VISIBLE_DEVICES": "7,5,3"}
    begun, most = gpu_uses("device=gpu", "--devices", "0,2", overlap=2, env=env)
    assert (set(begun), most) == ({"7", "3"}, 1)


def test_runs_share_a_gpu_that_is_named_twice(simulated):
    assert gpu_uses("device=gpu", "--devices", "1,1", points=2, overlap=2) == (["1", "1"], 2)


def test_a_sweeps_runs_of_two_ranks_get_two_gpus_each(simulated):
    env = {"SIMULATED_GPU_COUNT": "5"}
    begun, most = gpu_uses("device=gpu", "-n", 2, "-j", 3, "output_dir=runs", points=3, overlap=2, env=env)
    assert (set(begun), most) == ({"0", "2"}, 1)
    assert all("2 ranks of 1 GPU" in log.read_text() for log in Path("runs").glob("*/console.log"))


def test_a_sweep_needs_no_gpu_for_auto_or_for_its_table(simulated):
    none = {"SIMULATED_GPU_COUNT": "0"}
    sweep = "sweep", "small.yaml", "max_duration=2ba", "--grid", "seed=1,2", "-j", 2
    trainctl(*sweep, "device=auto", "output_dir=auto", env=none)
    table = trainctl(*sweep, "device=gpu").out
    assert trainctl(*sweep, "device=gpu", env=none).out == table


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["device=cpu", "--devices=0"], 2, "every run is on the CPU; add device=gpu"),
        (["device=gpu", "--devices=2"], 5, "there is no GPU 2"),
        (["device=gpu", "--devices=0,0", "-n", 2], 2, "2 ranks need a GPU each, but --devices names 1"),
        (["device=gpu", "-n", 3], 5, "3 ranks need a GPU each, but this machine has 2"),
        (["device=gpu", "--devices=0", "--print-commands"], 2, "remove --devices"),
    ],
)
def test_a_sweep_refuses_gpus_that_do_not_suit_it(simulated, arguments, code, message):
    assert (
        message in trainctl("sweep", "small.yaml", "--grid", "seed=1,2", "output_dir=runs", *arguments, code=code).err
    )
    assert not Path("runs").exists()
