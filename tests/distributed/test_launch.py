"""Starting ranks, and what happens when one of them stops, fails or is lost."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import QuietHandler

from ranks import ENDLESS, ZERO_1, free_port, is_running, ranks_of
from support import LATEST, TRAINCTL, assert_same_run, column, finish, fit, has_logged, start, trainctl, wait_until


def training(*arguments):
    launcher = start("fit", "small.yaml", *ENDLESS, *arguments)
    wait_until(has_logged("a"))
    return launcher, ranks_of(launcher)


def node(number, port, *arguments):
    meeting = "--master_addr", "127.0.0.1", "--master_port", port
    return start("fit", "small.yaml", "--node_rank", number, *meeting, *arguments)


def test_ranks_share_the_cores_and_listen_only_on_loopback(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    cores = int(fit("max_duration=1ba", "run_name=alone").err.split(" CPU thread")[0].split()[-1])
    launcher, ranks = training("-n", 2)
    own = {os.readlink(link) for rank in ranks for link in Path(f"/proc/{rank}/fd").iterdir() if link.exists()}
    sockets = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
    listening = {row[1].split(":")[0] for row in sockets if row[3] == "0A" and f"socket:[{row[9]}]" in own}
    launcher.terminate()
    assert f"2 ranks of {max(cores // 2, 1)} CPU thread" in finish(launcher, 75).err
    assert listening == {"0100007F"}


def test_composers_flags_span_nodes_of_different_sizes():
    fit("-n", 3, "run_name=b")
    port = free_port()
    first = node(0, port, "-n", 2, "--world_size", 3, "--stderr", "log{rank}-of{world_size}")
    second = node(1, port, "-n", 1, "--world_size", 3, "--base_rank", 2)
    assert (finish(first, 0).result["status"], finish(second, 0).out) == ("finished", "")
    assert_same_run("a", "b")
    assert "3 ranks of 1 CPU thread" in Path("log1-of3").read_text()


def test_torchrun_needs_no_flags():
    fit("-n", 2, "run_name=b")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    done = subprocess.run([*torchrun, *meeting, TRAINCTL, "fit", "small.yaml"], capture_output=True, text=True)
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 1, done.stderr
    assert_same_run("a", "b")


def as_ranks(variables, *arguments):
    """Runs a process for each set of variables, as another launcher would."""
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    ranks = [
        start("fit", "small.yaml", "dist_timeout=15", *arguments, env=shared | {k: str(v) for k, v in own.items()})
        for own in variables
    ]
    for rank in ranks:
        finish(rank, 0)


def test_ranks_meet_again_at_torchruns_agent_whatever_its_counts_of_restarts():
    from torch.distributed import TCPStore

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    agent = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"WORLD_SIZE": 2, "MASTER_PORT": agent.port, "TORCHELASTIC_USE_AGENT_STORE": True}
    # A node that joins is not counted as a restart, and a failure is counted only on its own node.
    for epochs, counts in enumerate([(0, 0), (0, 0), (0, 1)], 1):
        ranks = [shared | {"RANK": n, "LOCAL_RANK": n, "TORCHELASTIC_RESTART_COUNT": counts[n]} for n in (0, 1)]
        as_ranks(ranks, "--resume", f"max_duration={epochs}ep")
    assert len(column("a", "loss/train")) == 30


@pytest.mark.parametrize("launcher", ["srun", "torchrun"])
def test_the_nodes_number_is_the_launchers(launcher):
    names = {
        "srun": ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_NTASKS", "SLURM_STEP_TASKS_PER_NODE"],
        "torchrun": ["RANK", "LOCAL_RANK", "GROUP_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"],
    }[launcher]
    places = [(0, 0, 0, 3, 2), (1, 1, 0, 3, 2), (2, 0, 1, 3, 1)]
    ranks = [dict(zip(names, place, strict=True)) | {"SLURM_STEP_TASKS_PER_NODE": "2,1"} for place in places]
    as_ranks(ranks, "loggers={file: {filename: 'rank{rank}-node{node_rank}.txt'}}", "max_duration=1ba")
    assert sorted(path.stem for path in Path().glob("*.txt")) == ["rank0-node0", "rank1-node0", "rank2-node1"]


def test_nodes_with_different_recipes_do_not_start():
    port = free_port()
    nodes = [node(number, port, "--world_size", 2, f"lr=0.{number + 1}") for number in (0, 1)]
    assert all("is 0.2 here and 0.1 on rank 0" in finish(one, 2).err for one in nodes)
    assert not Path("a").exists()


def test_nodes_with_different_evaluation_data_do_not_start():
    port = free_port()
    for number in (0, 1):
        np.savez(f"{number}.npz", inputs=np.ones((40 + number, 1, 8, 8)), targets=np.arange(40 + number) % 10)
    nodes = [node(n, port, "--world_size", 2, f"val_dataset={{tensors: {{path: {n}.npz}}}}") for n in (0, 1)]
    assert all("rank 1: val_dataset: its 41 samples here differ from rank 0's" in finish(one, 3).err for one in nodes)


@pytest.mark.parametrize(("number", "message"), [(0, "rank 1: did not come within 1 s"), (1, "rank 0 did not answer")])
def test_a_rank_that_never_comes_is_named(number, message):
    assert message in finish(node(number, free_port(), "--world_size", 2, "dist_timeout=1"), 5).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", 2, "--world_size", 1], "--world_size: 1 is less than -n 2"),
        (["-n", 2, "--world_size", 4], "--node_rank: is missing"),
        (["-n", 2, "--world_size", 4, "--node_rank", 1], "--master_addr: is not set"),
        (["-n", 2, "--world_size", 4, "--node_rank", 2], "has no room for ranks 4 to 5"),
        (["--node_rank", 1], "must be 0 on one node"),
        (["--devices", "0,0"], "0 is there twice"),
        (["-n", 2, "--stdout", "small.yaml"], "small.yaml is taken"),
    ],
)
def test_bad_launch_flags_are_named(arguments, message):
    assert message in fit(*arguments, code=2).err


@pytest.mark.parametrize("target", ["the launcher", "one rank", "the killed launcher"])
def test_a_signal_anywhere_stops_all_ranks_at_one_step_and_saves(target):
    launcher, ranks = training("-n", 3, ZERO_1)
    os.kill(
        ranks[2] if target == "one rank" else launcher.pid, signal.SIGKILL if "killed" in target else signal.SIGUSR1
    )
    result = finish(launcher, -signal.SIGKILL if "killed" in target else 75).result
    wait_until(lambda: not any(map(is_running, ranks)))
    assert result["status"] == "interrupted"
    assert trainctl("eval", LATEST).result["batch"] == result["batch"] == len(column("a", "loss/train"))


def test_timers_and_early_stopping_are_agreed():
    ran = fit("-n", 2, ZERO_1, ENDLESS[0], "max_wall_time=2s", "save_interval=0.1s", "save_folder=kept", code=75)
    assert len(list(Path("kept").glob("ep*-rank0"))) == len(list(Path("kept").glob("ep*-rank1"))) > 1
    assert trainctl("eval", "kept/latest-rank0").result["batch"] == ran.result["batch"]
    stopper = "callbacks={early_stopper: {monitor: Accuracy, patience: 1ep, min_delta: 1}}"
    assert fit("-n", 2, stopper, "run_name=b").result["status"] == "stopped_early"


def test_a_nan_or_bad_data_on_one_rank_stops_all():
    inputs, targets = np.ones((32, 2)), np.zeros(32)
    data = "train_dataset={tensors: {path: t.npz, shuffle: false}}", "val_dataset=None", "train_batch_size=8"
    inputs[23] = 1e38
    np.savez("t.npz", inputs=inputs, targets=targets)
    ran = fit(*data, "-n", 2, code=4)
    assert (ran.result["status"], ran.result["batch"], ran.err.count("step 3: the loss")) == ("diverged", 2, 1)
    inputs[23] = np.nan
    np.savez("t.npz", inputs=inputs, targets=targets)
    # Every rank reads it for the fingerprint, so any may be the first to say so.
    assert "t.npz: inputs: sample 23 holds nan" in fit(*data, "-n", 2, "run_name=b", code=3).result["error"]


@pytest.mark.parametrize("victim", [0, 2])
def test_a_dead_rank_ends_all_and_is_named(victim):
    launcher, ranks = training("-n", 3, "dist_timeout=1000")
    os.kill(ranks[victim], signal.SIGKILL)
    ran = finish(launcher, 5)
    assert ran.result["error"].startswith(f"rank {victim}: ") and len(ran.out.splitlines()) == 1
    assert not any(map(is_running, ranks))


@pytest.mark.parametrize("victim", [0, 1])
def test_a_frozen_rank_trips_the_timeout(victim):
    launcher, ranks = training("-n", 2, "dist_timeout=2")
    os.kill(ranks[victim], signal.SIGSTOP)
    assert f"rank {victim}: " in finish(launcher, 5).result["error"]
    assert not any(map(is_running, ranks))


def test_a_slow_download_does_not_trip_it(serve):
    class Slow(QuietHandler):
        def do_GET(self):
            time.sleep(5)
            super().do_GET()

    fit()
    fit("-n", 2, "dist_timeout=2", f"load_path={serve('.', Slow)}/{LATEST}", "--load_weights_only", "run_name=b")


def test_a_sharded_run_that_is_killed_while_it_saves_goes_on_exactly():
    run = "-n", 2, ZERO_1, "save_interval=1ba", "max_duration=12ep", "--resume"
    fit(*run, "run_name=b")
    for turn in range(4):
        before = os.path.realpath(LATEST)
        launcher = start("fit", "small.yaml", *run, start_new_session=True)
        wait_until(lambda before=before, it=launcher: os.path.realpath(LATEST) != before or it.poll() is not None)
        time.sleep(0.003 * turn)
        if launcher.poll() is None:
            os.killpg(launcher.pid, signal.SIGKILL)
        launcher.communicate()
        trainctl("inspect", LATEST)
    fit(*run)
    assert_same_run("a", "b")


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


@pytest.fixture
def two_machines():
    """Two network namespaces, with a cable between them and no other way out."""
    names = [f"trainctl-{os.getpid()}-{number}" for number in (0, 1)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs the right to make network namespaces")
    try:
        ip("netns", "add", names[1])
        ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", names[1])
        for number, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{number + 1}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_a_cut_link_ends_both_machines_and_the_run_goes_on_once_it_is_mended(two_machines):
    def start_both(*arguments):
        meeting = ["--world_size=2", "--master_addr=192.0.2.1", "--master_port=29500", "dist_timeout=5", "--resume"]
        return [
            subprocess.Popen(
                ["ip", "netns", "exec", name, TRAINCTL, "fit", "small.yaml", f"--node_rank={n}", *meeting, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for n, name in enumerate(two_machines)
        ]

    machines = start_both(ENDLESS[0])
    wait_until(Path(LATEST).exists)
    ip("-n", two_machines[1], "link", "set", "cable", "down")
    for machine, other in zip(machines, (1, 0), strict=True):
        assert f"rank {other}: has not answered for 5 s" in finish(machine, 5).err

    ip("-n", two_machines[1], "link", "set", "cable", "up")
    length = f"max_duration={trainctl('eval', LATEST).result['epoch'] + 2}ep"
    for machine in start_both(length):
        finish(machine, 0)
    fit("-n", 2, length, "run_name=b")
    assert_same_run("a", "b")
