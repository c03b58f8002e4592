"""Runs of several ranks."""

import socket
from pathlib import Path

ZERO_1, ZERO_2, ZERO_3 = (f"deepspeed={{zero_optimization: {{stage: {stage}}}}}" for stage in (1, 2, 3))
PIPELINE = "pipeline={stages: 2}"
INTERLEAVED = "pipeline={stages: 2, schedule: interleaved}"
ENDLESS = "max_duration=100000ep", "save_interval=100000ep"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ranks_of(launcher):
    return sorted(map(int, Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False
