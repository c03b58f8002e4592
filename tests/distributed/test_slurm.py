"""A real SLURM of one node, in a network namespace that has only loopback."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support import ROOT, TRAINCTL, assert_same_run, column, fit, has_logged, wait_until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""
DAEMONS = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Without a second address, getaddrinfo takes IPv4 to be off.
munged --foreground --force --key-file=key --socket=$PWD/munge.socket --pid-file=munge.pid --seed-file=seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait
"""


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Runs a command in the cluster, and gives its output."""
    isolated = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if not shutil.which("slurmd") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs Debian's slurmctld, slurmd and slurm-client, and the right to make namespaces")
    folder = tmp_path / "slurm"
    folder.mkdir()
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{Path(TRAINCTL).parent}:{os.environ['PATH']}")
    with (folder / "console.log").open("w") as log:
        cluster = subprocess.Popen([*isolated, "bash", "-c", DAEMONS], cwd=folder, stdout=log, stderr=log)

    def run(*command, check=True):
        inside = ["nsenter", f"--net=/proc/{cluster.pid}/ns/net", *map(str, command)]
        return subprocess.run(inside, capture_output=True, text=True, check=check, timeout=120).stdout

    try:
        wait_until((folder / "slurmd.pid").exists)
        wait_until(lambda: "idle" in run("sinfo", check=False))
        yield run
    finally:
        cluster.kill()
        cluster.wait()


def test_srun_needs_no_flags_and_a_plain_batch_script_is_one_process(slurm):
    assert json.loads(slurm("srun", "--ntasks=2", "trainctl", "fit", "small.yaml"))["status"] == "finished"
    fit("-n", 2, "run_name=b")
    assert_same_run("a", "b")

    slurm("sbatch", "--wait", "--ntasks=2", "--wrap=trainctl fit small.yaml run_name=c")
    fit("run_name=d")
    assert_same_run("c", "d")


def test_the_example_script_saves_at_the_warning_and_is_requeued(slurm):
    script = ROOT / "recipes/slurm.sbatch"
    run = "max_duration=400ep", "save_interval=1000ep", "validate_every_n_epochs=400"
    job = slurm(
        "sbatch", "--parsable", "--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1", script, "small.yaml", *run
    ).strip()
    wait_until(has_logged("a"))
    slurm("scancel", "--signal=USR1", job)  # As SLURM does before the time limit.
    wait_until(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job))
    assert 0 < len(column("a", "loss/train")) < 4000
    wait_until(lambda: "JobState=COMPLETED" in slurm("scontrol", "show", "job", job))
    fit("-n", 2, *run, "run_name=b")
    assert_same_run("a", "b")
