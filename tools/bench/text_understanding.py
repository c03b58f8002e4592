"""Runs the three recipes of text understanding once each, beside the same in transformers or sentence-transformers.

Usage: text_understanding.py DATA [RECIPE...], where DATA holds the folders banking77 and wnut17. The time is that of
the whole command, with the model in the Hub's cache.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import TRAINCTL

HERE = Path(__file__).resolve().parent
METRICS = {"banking77_intents": "Accuracy", "banking77_embeddings": "AccuracyAt1", "wnut17_entities": "EntityF1"}


def timed(*command: object) -> tuple[str, float]:
    """The last line of its output, and its seconds."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines()[-1], time.perf_counter() - start


def main(data: str, *names: str) -> None:
    print("| Recipe | Metric | trainctl | Python | trainctl, s | Python, s | Share of Python's time |")
    print("|---|---|---|---|---|---|---|")
    for name in names or METRICS:
        recipe = HERE.parents[1] / f"recipes/{name}.yaml"
        files = Path(data, name.split("_")[0])
        with tempfile.TemporaryDirectory() as folder:
            result, ours = timed(TRAINCTL, "fit", recipe, f"datadir={files}", f"output_dir={folder}")
            peer_score, theirs = timed(sys.executable, HERE / "peer_text.py", recipe, files, Path(folder, "peer"))
        score = json.loads(result)["metrics"][f"metrics/eval/{METRICS[name]}"]
        cells = f"{score:.4f} | {float(peer_score):.4f} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.0%}"
        print(f"| {name} | {METRICS[name]} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
