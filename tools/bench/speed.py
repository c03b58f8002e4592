"""Time whole `fit` steps against the same work in PyTorch, in interleaved runs. Run it with nothing else going on.

tools/python tools/bench/speed.py [WORKLOAD...] [--rounds N] [--modes plain tuned compile] [--precision fp32|bf16]

The peer is the mode with the lowest median. torch.compile needs a C++ compiler on PATH.
gpt, finetune and llama read data/tinyshakespeare.txt in TEST_DATA_DIR, or else in the working directory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import compared, run, samples_a_second, three_digits

HERE = Path(__file__).resolve().parent
BATCH_AND_STEPS = {
    "mlp": (128, 2000),
    "cnn": (128, 150),
    "gpt": (12, 100),
    "resnet20": (128, 15),
    "finetune": (4, 3),
    "odd_layers": (50, 100),
    "encoder": (32, 20),
    "llama": (4, 8),
    "resnet50": (16, 5),
}
MODES = ["plain", "tuned", "compile"]
WARMUP = 5  # As in peer.py.


def python(script: Path, *arguments: object) -> bytes:
    command = [sys.executable, str(script), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def figures_of(script: str, *arguments: object) -> dict[str, float]:
    return dict(json.loads(python(HERE / script, *arguments)))


def prepared(workload: str, folder: str) -> list[str]:
    """The overrides that name the workload's files."""
    if workload == "encoder":
        graph = Path(folder, "encoder.pt2")
        source = f"{HERE}/other_models.py:encoder_model"
        python(HERE.parents[1] / "python/export_model.py", source, "--input", "64,128", "-o", graph)
        return [f"model.exported.path={graph}"]
    return [f"datadir={os.environ.get('TEST_DATA_DIR', '.')}"] if workload in ("gpt", "finetune", "llama") else []


def row(workload: str, modes: list[str], precision: str, rounds: int, folder: str) -> str:
    recipe, (batch, steps) = HERE / f"{workload}.yaml", BATCH_AND_STEPS[workload]
    overrides = f"precision={precision}", *prepared(workload, folder)
    ours: list[float] = []
    peers: dict[str, list[dict[str, float]]] = {mode: [] for mode in modes}
    for _ in range(rounds):
        ours.append(1e3 * batch / samples_a_second(recipe, WARMUP, steps, *overrides))
        for mode, runs in peers.items():
            runs.append(figures_of("peer.py", workload, "--mode", mode, "--precision", precision, "--steps", steps))
    times = {mode: [one["ms_per_step"] for one in runs] for mode, runs in peers.items()}
    best = min(modes, key=lambda mode: statistics.median(times[mode]))
    ceiling = figures_of("ceiling.py", workload)
    peak = run("fit", recipe, f"max_duration={WARMUP + steps}ba", f"output_dir={folder}", *overrides).peak_bytes
    memory = peak / min(one["peak_bytes"] for one in peers[best])
    speeds = compared(list(zip(ours, times[best], strict=True)))
    at_best = f"{three_digits(ceiling['ms'])} | {ceiling['gflops']:.0f}"
    return f"| `{workload}` | {speeds} | {best} | {at_best} | {memory:.0%} |"


def first_step_seconds(rounds: int, folder: str) -> float:
    """An upper bound: the whole command, which also evaluates and saves."""
    arguments = "fit", HERE.parents[1] / "recipes/quickstart.yaml", "max_duration=1ba", f"output_dir={folder}"
    return statistics.median(run(*arguments).seconds for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=BATCH_AND_STEPS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    args = parser.parse_args()

    print("| Workload | trainctl, ms | Peer, ms | Speed-up | Its range | Mode | fp32 ceiling, ms | GFLOP/s | Memory |")
    print(f"{'|---' * 9}|")
    with tempfile.TemporaryDirectory() as folder:
        for workload in args.workloads or BATCH_AND_STEPS:
            print(row(workload, args.modes, args.precision, args.rounds, folder), flush=True)
        print(f"\nThe quickstart's first step is done within {first_step_seconds(args.rounds, folder):.2f} s.")


if __name__ == "__main__":
    main()
