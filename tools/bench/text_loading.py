"""Time and memory for training on a large corpus, beside the same on a small one. It needs 5 GB of disk.

tools/python tools/bench/text_loading.py TEXT_FILE [TOKENIZER...]
"""

import os
import sys
import tempfile
from pathlib import Path

from measuring import Cost, run

RECIPE = Path(__file__).resolve().parent / "gpt.yaml"
# The scores of a large vocabulary would hide the peak that is measured, so batches are tiny.
SMALL_MODEL = ["n_layer=1", "n_embd=8", "train_batch_size=1", "max_duration=500ba"]
SMALL_MODEL += ["val_fraction=0.1", "eval_subset_num_batches=10"]


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    small = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        os.environ["XDG_CACHE_HOME"] = folder
        large = Path(folder, "large.txt")
        text = small.read_bytes()
        with large.open("wb") as file:
            while file.tell() < 1e9:
                file.write(text)

        def fit(path: Path, tokenizer: str) -> Cost:
            return run("fit", RECIPE, f"path={path}", f"tokenizer={tokenizer}", f"output_dir={folder}", *SMALL_MODEL)

        print(
            "| Tokenizer | First start, extra s | Its extra peak, MB | Later starts, extra s | Their extra peak, MB |"
        )
        print("|---|---|---|---|---|")
        for tokenizer in sys.argv[2:] or ["bytes", "distilbert/distilgpt2"]:
            fit(small, tokenizer)
            base = fit(small, tokenizer)
            costs = [fit(large, tokenizer) for _ in range(2)]
            cells = (
                f"{cost.seconds - base.seconds:.1f} | {(cost.peak_bytes - base.peak_bytes) / 1e6:.0f}" for cost in costs
            )
            print(f"| `{tokenizer}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
