"""Small paused runs of a released build, with what that build made of them.

To keep those of a new release, build it and run `python tests/support/released.py tests/golden/runs-N.tar.xz` in the
tests' environment. An archive that is there already is never written again.
"""

import hashlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from support import trainctl

MLP = "model: {mlp: {hidden: [8]}}"
TABLE = "train_dataset: {table: {path: data/t.csv, target: kind}}"
GPT = "model: {gpt2: {model_config: {n_embd: 8, n_layer: 1, n_head: 1, n_positions: 24}}}"
COMMON = """
val_fraction: 0.25
optimizer: {adamw: {lr: 0.01}}
schedulers: {cosine_decay: {}}
train_batch_size: 8
max_duration: 4ep
precision: fp32
seed: 3
"""

# Each run's own keys, what it predicts from, and its ranks.
RUNS = {
    "table": ([MLP, TABLE, "save_best_metric: CrossEntropy"], "data/t.csv", 1),
    "two_classes": ([MLP, "train_dataset: {table: {path: data/two.csv, target: kind}}"], "data/two.csv", 1),
    "values": ([MLP, "train_dataset: {table: {path: data/t.csv, target: price}}"], "data/t.csv", 1),
    "images": ([MLP, "train_dataset: {image_folder: {path: data/images, crop_size: 8}}"], "data/images", 1),
    "lora": (
        [
            "model: {llama: {pretrained_model_name: data/llama, use_pretrained: true}}",
            "lora: {rank: 2}",
            "train_dataset: {text: {path: data/pairs.jsonl}}",
        ],
        "data/lines.txt",
        1,
    ),
    "classifier": (
        [
            "model: {bert_classification: {pretrained_model_name: data/bert, use_pretrained: true}}",
            "train_dataset: {table: {path: data/texts.csv, target: label, text: text}}",
        ],
        "data/texts.csv",
        1,
    ),
    "running_text": ([GPT, "train_dataset: {text: {path: data/book.txt}}"], "data/lines.txt", 1),
    "records": ([GPT, "train_dataset: {text: {path: data/records.jsonl}}"], "data/lines.txt", 1),
    "exported": (
        ["model: {exported: {path: data/m.pt2}}", "train_dataset: {tensors: {path: data/a.npz}}"],
        "data/a.npz",
        1,
    ),
    "zero": ([MLP, TABLE, "deepspeed: {zero_optimization: {stage: 2}}"], "data/t.csv", 2),
    "pipeline": ([MLP, TABLE, "pipeline: {stages: 2}", "grad_accum: 2"], "data/t.csv", 2),
}


def latest(name):
    return f"runs/{name}/checkpoints/latest-rank0"


def predicted(name):
    lines = trainctl("predict", latest(name), RUNS[name][1], "--format", "jsonl").out.splitlines()
    return [json.loads(line) for line in lines[:12]]


def exported(name):
    trainctl("export", latest(name), "-o", f"out/{name}")
    weights = load_file(f"out/{name}/model.safetensors")
    if name == "lora":  # Merging computes, so its last bits may differ.
        return {key: float(np.abs(array).sum()) for key, array in weights.items()}
    return {key: hashlib.sha256(array.tobytes()).hexdigest()[:16] for key, array in weights.items()}


def resumed(name, *arguments, **options):
    return trainctl("fit", f"runs/{name}/recipe.yaml", "--resume", "-n", RUNS[name][2], *arguments, **options)


def write_data():
    import torch
    from PIL import Image

    from export_model import export_model
    from language import sentences, tiny, write_records
    from tables import as_csv, changed, make_rows, write_table

    draw = np.random.default_rng(0)
    Path("data").mkdir()
    write_table(name="data/t.csv")
    write_table(changed(make_rows(), kind=lambda kind: "cat" if kind == "cat" else "other"), "data/two.csv")
    for number in range(40):
        path = Path(f"data/images/{'ab'[number % 2]}/{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(path)
    texts = sentences(48, most=6)
    write_records("data/pairs.jsonl", [{"prompt": text, "completion": f" {len(text)}"} for text in texts])
    write_records("data/records.jsonl", [{"text": text} for text in texts])
    Path("data/book.txt").write_text("\n".join(sentences(60, seed=1)))
    Path("data/lines.txt").write_text("the quick\na lazy\n")
    Path("data/texts.csv").write_text(as_csv([[text, len(text) % 3] for text in texts], ["text", "label"]))
    tiny("llama", "data/llama", num_hidden_layers=1)
    tiny("bert_classification", "data/bert", num_hidden_layers=1, num_labels=3)
    inputs = draw.normal(size=(48, 5)).astype(np.float32)
    np.savez("data/a.npz", inputs=inputs, targets=draw.integers(3, size=48))
    model = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))
    export_model(model, (torch.from_numpy(inputs[:4]),), "data/m.pt2")


def write_runs(archive):
    write_data()
    for name, (keys, _, ranks) in RUNS.items():
        Path("r.yaml").write_text("\n".join(keys) + COMMON)
        trainctl("fit", "r.yaml", "output_dir=runs", f"run_name={name}", "-n", ranks, "--pause-at=2ep", code=75)
    shutil.copytree("runs", "paused", symlinks=True)
    expected = {
        name: {
            "scores": trainctl("eval", latest(name)).result["metrics"],
            "predictions": predicted(name),
            "exported": exported(name),
            "resumed": resumed(name).result["metrics"],
        }
        for name in RUNS
    }
    Path("expected.json").write_text(json.dumps(expected, indent=1))
    with tarfile.open(archive, "x:xz") as packed:
        packed.add("data")
        packed.add("paused", "runs")
        packed.add("expected.json")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ |= {"OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": f"{scratch}/cache", "HF_HUB_OFFLINE": "1"}
        write_runs(target)
