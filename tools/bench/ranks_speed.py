"""Time 2 ranks of 1 thread against PyTorch's DDP and FSDP2, all under torchrun, and measure each rank's memory.

tools/python tools/bench/ranks_speed.py TEXT
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors.numpy import load_file

from measuring import TRAINCTL, compared, samples_a_second

HERE = Path(__file__).resolve().parent
STEPS = {"mlp": 1000, "resnet20": 12}
BATCH, WARMUP, ROUNDS = 128, 5, 7
LARGE_MODEL = "model={mlp: {hidden: [2500, 2500, 2500, 2500, 2500]}}"


def torchrun() -> list[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting, "--no-python"]


def time_pair(workload: str) -> tuple[float, float]:
    ours = 1e3 * BATCH / samples_a_second(HERE / f"{workload}.yaml", WARMUP, STEPS[workload], launcher=torchrun())
    command = [*torchrun(), sys.executable, str(HERE / "peer_ddp.py"), workload, str(STEPS[workload])]
    return ours, float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["ms_per_step"])


def time_sharded_pair(text: Path) -> tuple[float, float]:
    steps, batch = 8, 4
    keys = f"train_dataset.path={text}", "deepspeed={zero_optimization: {stage: 3}}"
    ours = 1e3 * batch / samples_a_second(HERE / "llama.yaml", WARMUP, steps, *keys, launcher=torchrun())
    command = [*torchrun(), sys.executable, str(HERE / "peer_fsdp.py"), str(text), str(steps)]
    return ours, float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["ms_per_step"])


def megabytes(layout: str) -> tuple[int, int]:
    """Of the larger rank: its optimizer state, as its shard holds it, and its peak once ten steps are done."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(TRAINCTL), "fit", str(HERE / "mlp.yaml"), LARGE_MODEL, layout, "-n", "2", "run_name=a"]
        saving = [f"output_dir={folder}", "save_folder=saved"]
        log = Path(folder, "a/metrics.jsonl")
        with subprocess.Popen([*command, *saving], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
            while launcher.poll() is None and (not log.exists() or log.read_text().count("\n") < 10):
                time.sleep(0.1)
            ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            peaks = [int(Path(f"/proc/{rank}/status").read_text().split("VmHWM:")[1].split()[0]) for rank in ranks]
            launcher.terminate()
        shards = [load_file(file) for file in Path(folder, "saved").glob("ep*")]
    states = [sum(array.nbytes for name, array in shard.items() if name.startswith("optimizer.")) for shard in shards]
    return round(max(states) / 1e6), round(max(peaks) * 1024 / 1e6)


def main() -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    print("| Workload | trainctl, ms | PyTorch, ms | Speed-up | Its range over rounds |\n|---|---|---|---|---|")
    for workload in STEPS:
        print(f"| {workload} | {compared([time_pair(workload) for _ in range(ROUNDS)])} |", flush=True)
    text = Path(sys.argv[1]).resolve()
    print(f"| llama, ZeRO stage 3 | {compared([time_sharded_pair(text) for _ in range(ROUNDS)])} |", flush=True)

    print("\n| Layout | Optimizer state of a rank, MB | Its peak, MB |\n|---|---|---|")
    zero = [f"deepspeed={{zero_optimization: {{stage: {stage}}}}}" for stage in range(4)]
    for layout in [*zero, "pipeline={stages: 2}"]:
        state, peak = megabytes(layout)
        print(f"| {layout} | {state} | {peak} |", flush=True)


if __name__ == "__main__":
    main()
