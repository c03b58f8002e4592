"""Time whole `fit` steps against the same work in PyTorch, in interleaved runs. Run it with nothing else going on.

tools/python tools/bench/speed.py [WORKLOAD...] [--rounds N] [--modes plain tuned compile] [--precision fp32|bf16]

The peer is the mode with the lowest median. torch.compile needs a C++ compiler on PATH.
gpt reads data/tinyshakespeare.txt in TEST_DATA_DIR, or else in the working directory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import compared, run, samples_a_second

HERE = Path(__file__).resolve().parent
STEPS = {"mlp": 2000, "cnn": 150, "resnet20": 20, "gpt": 200}
MODES = ["plain", "tuned", "compile"]
WARMUP = 5  # As in peer.py.


def overrides(workload: str, precision: str) -> list[str]:
    data = [f"datadir={os.environ.get('TEST_DATA_DIR', '.')}"] if workload == "gpt" else []
    return [f"precision={precision}", *data]


def time_trainctl(workload: str, precision: str) -> float:
    speed = samples_a_second(HERE / f"{workload}.yaml", WARMUP, STEPS[workload], *overrides(workload, precision))
    return 1e3 * (12 if workload == "gpt" else 128) / speed


def peak_of_trainctl(workload: str, precision: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        settings = f"max_duration={WARMUP + STEPS[workload]}ba", f"output_dir={folder}", *overrides(workload, precision)
        return run("fit", HERE / f"{workload}.yaml", *settings).peak_bytes


def figures_of(script: str, *arguments: object) -> dict[str, float]:
    command = [sys.executable, str(HERE / script), *map(str, arguments)]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def row(workload: str, modes: list[str], precision: str, rounds: int) -> str:
    ours: list[float] = []
    peers: dict[str, list[dict[str, float]]] = {mode: [] for mode in modes}
    for _ in range(rounds):
        ours.append(time_trainctl(workload, precision))
        for mode, runs in peers.items():
            runs.append(figures_of("peer.py", workload, "--mode", mode, "--precision", precision, "--steps", STEPS[workload]))
    times = {mode: [one["ms_per_step"] for one in runs] for mode, runs in peers.items()}
    best = min(modes, key=lambda mode: statistics.median(times[mode]))
    ceiling = figures_of("ceiling.py", workload)
    memory = peak_of_trainctl(workload, precision) / min(one["peak_bytes"] for one in peers[best])
    speeds = compared(list(zip(ours, times[best], strict=True)))
    return f"| `{workload}` | {speeds} | {best} | {ceiling['ms']:.3g} at {ceiling['gflops']:.0f} GFLOP/s | {memory:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=STEPS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    args = parser.parse_args()

    heads = "Workload", "trainctl, ms", "Best peer, ms", "Speed-up", "Its range", "Peer's mode", "Ceiling, ms", "Memory"
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for workload in args.workloads or STEPS:
        print(row(workload, args.modes, args.precision, args.rounds), flush=True)


if __name__ == "__main__":
    main()
