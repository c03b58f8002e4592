"""Time whole `fit` steps against the same work in PyTorch, in interleaved runs. Run it with nothing else going on.

tools/python tools/bench/speed.py [WORKLOAD...] [--rounds N] [--mode tuned|plain|compile]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRAINCTL = HERE.parent.parent / "build/trainctl"
STEPS = {"mlp": 2000, "cnn": 150, "resnet20": 20}
WARMUP = 5  # As in peer.py.


def time_trainctl(workload: str) -> float:
    """Milliseconds a step after the warm-up, with loading and logging."""
    steps = STEPS[workload]
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"max_duration={WARMUP + steps}ba", f"callbacks={{speed_monitor: {{window_size: {steps}}}}}"]
        command = [str(TRAINCTL), "fit", str(HERE / f"{workload}.yaml"), f"output_dir={folder}", "run_name=a"]
        subprocess.run([*command, *overrides], check=True, capture_output=True)
        lines = [json.loads(line) for line in Path(folder, "a/metrics.jsonl").read_text().splitlines()]
        result = json.loads(Path(folder, "a/result.json").read_text())
    samples_a_second = [line["throughput/step"] for line in lines if "throughput/step" in line][-1]
    return float(1e3 * result["sample"] / result["batch"] / samples_a_second)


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
        ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratios = [peer / own for own, peer in pairs]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {workload} | {ours:.3g} | {theirs:.3g} | {statistics.median(ratios):.2f}x | {spread} |", flush=True)


if __name__ == "__main__":
    main()
