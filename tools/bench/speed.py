"""Time whole `fit` steps against the same work in PyTorch and JAX, in interleaved rounds. Run nothing else meanwhile.

tools/python tools/bench/speed.py [WORKLOAD...] [--avx2] [--rounds N] [--modes MODE...] [--precision bf16]

The peer is the mode with the lowest median. torch.compile needs a C++ compiler on PATH.
The workloads of text read data/tinyshakespeare.txt or data/sst2/train.tsv in TEST_DATA_DIR or the working directory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from measuring import compared, run, samples_a_second, three_digits
from serving import Peer

HERE = Path(__file__).resolve().parent
MODES = ["plain", "tuned", "compile", "jax"]
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


@dataclass
class Workload:
    batch_size: int
    steps: int
    warmup: int = 5
    is_fine_tune: bool = False  # Its peer needs timm or PEFT, which the tests' environment has.
    variant: str = ""  # An override with which trainctl is timed too.


WORKLOADS = {
    "mlp": Workload(128, 1500),
    "gpt": Workload(12, 60),
    "lora": Workload(2, 2, warmup=2, is_fine_tune=True, variant="frozen_dtype=int8"),
    "bert": Workload(16, 4, warmup=4, is_fine_tune=True),
    "vit": Workload(8, 3, warmup=2, is_fine_tune=True),
    "efficientnet": Workload(8, 6, is_fine_tune=True),
    "resnet18": Workload(8, 6, is_fine_tune=True),
    "cnn": Workload(128, 100),
    "resnet20": Workload(128, 10),
    "finetune": Workload(4, 3),
    "odd_layers": Workload(50, 100),
    "encoder": Workload(32, 20),
    "llama": Workload(4, 6),
    "resnet50": Workload(16, 4),
}


def python_for(name: str) -> list[str]:
    """tools/python sets the variables."""
    return [os.environ["FINE_TUNE_PYTHON"] if WORKLOADS[name].is_fine_tune else sys.executable]


def peer_command(name: str, mode: str, precision: str) -> list[object]:
    if mode == "jax":
        return ["env", f"PYTHONPATH={os.environ['JAX_PACKAGES']}", sys.executable, HERE / "peer_jax.py"]
    return [*python_for(name), HERE / "peer.py", name, "--mode", mode, "--precision", precision]


def prepared(name: str, folder: str) -> list[str]:
    """The overrides that name the workload's files."""
    if name == "encoder":
        graph = Path(folder, "encoder.pt2")
        source = f"{HERE}/other_models.py:encoder_model"
        script = HERE.parents[1] / "python/export_model.py"
        subprocess.run(
            [sys.executable, script, source, "--input", "64,128", "-o", graph], check=True, stdout=sys.stderr
        )
        return [f"model.exported.path={graph}"]
    reads_data = "path: data/" in (HERE / f"{name}.yaml").read_text()
    return [f"datadir={os.environ.get('TEST_DATA_DIR', '.')}"] if reads_data else []


def rows(name: str, args: argparse.Namespace, folder: str) -> list[str]:
    workload = WORKLOADS[name]
    recipe = HERE / f"{name}.yaml"
    common = [f"precision={args.precision}", *prepared(name, folder)]
    variants = {f"`{name}`": common}
    if workload.variant:
        variants[f"`{name}`, `{workload.variant}`"] = [*common, workload.variant]
    modes = [mode for mode in args.modes if mode != "jax" or (name == "mlp" and args.precision == "fp32")]

    times: dict[str, list[float]] = {key: [] for key in [*variants, *modes]}
    peers: dict[str, Peer] = {}
    with ExitStack() as stack:
        for mode in modes:
            peers[mode] = stack.enter_context(Peer(peer_command(name, mode, args.precision)))
            peers[mode].ms_per_step(workload.warmup)
        for _ in range(args.rounds):
            for label, overrides in variants.items():
                rate = samples_a_second(recipe, workload.warmup, workload.steps, *overrides)
                times[label].append(1e3 * workload.batch_size / rate)
            for mode, peer in peers.items():
                times[mode].append(peer.ms_per_step(workload.steps))
    print(name, json.dumps(times), file=sys.stderr)
    best = min(modes, key=lambda mode: statistics.median(times[mode]))
    limit = json.loads(subprocess.check_output([*python_for(name), HERE / "ceiling.py", name]))

    def row(label: str) -> str:
        duration = f"max_duration={workload.warmup + 1}ba"
        peak = run("fit", recipe, duration, f"output_dir={folder}", *variants[label]).peak_bytes
        speeds = compared(list(zip(times[label], times[best], strict=True)))
        at_best = f"{three_digits(limit['ms'])} | {limit['ms'] / statistics.median(times[label]):.0%}"
        return (
            f"| {label} | {speeds} | {best} | {at_best} | {peak / peers[best].peak_bytes:.0%} | {limit['gflops']:.0f} |"
        )

    return [row(label) for label in variants]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS)
    parser.add_argument("--avx2", action="store_true", help="hold trainctl and the peers to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    args = parser.parse_args()
    if args.avx2:
        os.environ.update(HELD_TO_AVX2)

    print("| Workload | trainctl, ms | Peer, ms | Speed-up | Its range | Peer | Limit, ms | Share | Memory | GFLOP/s |")
    print(f"{'|---' * 10}|")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.workloads or WORKLOADS:
            print(*rows(name, args, folder), sep="\n", flush=True)


if __name__ == "__main__":
    main()
