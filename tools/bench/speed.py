"""Time whole `fit` steps against the same work in PyTorch, in interleaved runs. Run it with nothing else going on.

tools/python tools/bench/speed.py [WORKLOAD...] [--rounds N] [--mode tuned|plain|compile]

gpt reads data/tinyshakespeare.txt in TEST_DATA_DIR, or else in the working directory.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from measuring import compared, samples_a_second

HERE = Path(__file__).resolve().parent
STEPS = {"mlp": 2000, "cnn": 150, "resnet20": 20, "gpt": 200}
WARMUP = 5  # As in peer.py.


def time_trainctl(workload: str) -> float:
    batch, data = (12, [f"datadir={os.environ.get('TEST_DATA_DIR', '.')}"]) if workload == "gpt" else (128, [])
    return 1e3 * batch / samples_a_second(HERE / f"{workload}.yaml", WARMUP, STEPS[workload], *data)


def time_peer(workload: str, mode: str) -> float:
    command = [sys.executable, str(HERE / "peer.py"), workload, "--mode", mode, "--steps", str(STEPS[workload])]
    return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["ms_per_step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=STEPS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--mode", choices=["plain", "tuned", "compile"], default="tuned")
    args = parser.parse_args()

    print(f"| Workload | trainctl, ms a step | PyTorch {args.mode}, ms a step | Speed-up | Its range over rounds |")
    print("|---|---|---|---|---|")
    for workload in args.workloads or STEPS:
        pairs = [(time_trainctl(workload), time_peer(workload, args.mode)) for _ in range(args.rounds)]
        print(f"| {workload} | {compared(pairs)} |", flush=True)


if __name__ == "__main__":
    main()
