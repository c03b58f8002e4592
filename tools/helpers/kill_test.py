"""Kill a run at random moments, resuming it each time, and check that it ends as an unbroken run does.

tools/python tools/helpers/kill_test.py [--kills 200] [--seed 0]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
TRAINCTL = str(ROOT / "build/trainctl")
STEPS_PER_KILL = 40
# A checkpoint of 4 MB every few steps keeps the writer busy for most of the run.
OVERRIDES = ["model.hidden=[512,512]", "save_interval=3ba", "validate_every_n_batches=20", "num_threads=1"]


@dataclass
class Report:
    kills: int = 0
    kills_during_a_save: int = 0
    is_identical: bool = False


def command(folder: Path, steps: int, *more: str) -> list[str]:
    recipe = str(ROOT / "recipes/quickstart.yaml")
    place = [f"output_dir={folder.parent}", f"run_name={folder.name}"]
    return [TRAINCTL, "fit", recipe, *OVERRIDES, *place, f"max_duration={steps}ba", "--resume", *more]


def kill_once(folder: Path, steps: int, draw: random.Random) -> bool:
    """False if the run finished first."""
    workers = f"num_workers={draw.randrange(4)}"
    with subprocess.Popen(command(folder, steps, workers), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert run.stderr is not None
        said = b""
        # One kill in five lands in the start-up. The others wait until the run has announced itself.
        if draw.random() < 0.2:
            time.sleep(draw.uniform(0, 0.3))
        else:
            for line in run.stderr:
                said += line
                if b"writing to" in line:
                    break
            time.sleep(draw.uniform(0, 0.08))
        run.kill()
        said += run.stderr.read()
    if run.returncode > 0 or b"passing over" in said:
        sys.exit(f"a resume went wrong (exit {run.returncode}):\n{said.decode()}")
    return run.returncode < 0


def outcome(folder: Path, steps: int) -> tuple[dict[str, bytes], str]:
    result = json.loads(subprocess.run(command(folder, steps), check=True, capture_output=True).stdout)
    tensors = {name: array.tobytes() for name, array in load_file(result["checkpoint"]).items()}
    return tensors, (folder / "metrics.jsonl").read_text()


def kill_and_compare(scratch: Path, kills: int, seed: int) -> Report:
    steps = STEPS_PER_KILL * kills
    folder = scratch / "killed"
    draw = random.Random(seed)
    report = Report()
    fragments: set[Path] = set()
    while report.kills < kills and kill_once(folder, steps, draw):
        report.kills += 1
        earlier, fragments = fragments, set(folder.glob("checkpoints/.*.part"))
        report.kills_during_a_save += bool(fragments - earlier)
        latest = folder / "checkpoints/latest-rank0"
        if latest.is_symlink():
            load_file(latest)
    report.is_identical = outcome(folder, steps) == outcome(scratch / "unbroken", steps)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report = kill_and_compare(Path(scratch), args.kills, args.seed)
    verdict = "are identical to" if report.is_identical else "DIFFER from"
    print(f"{report.kills} kills, {report.kills_during_a_save} of them during a save")
    print(f"the weights, the optimizer's state and metrics.jsonl {verdict} the unbroken run's")
    sys.exit(0 if report.is_identical else 1)


if __name__ == "__main__":
    main()
