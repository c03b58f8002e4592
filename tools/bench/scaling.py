"""How time and memory grow when one size of an input is ten times as large. Run it with nothing else going on.

tools/python tools/bench/scaling.py [WORD...]

With words, it runs only the inputs whose names have one of them.
"""

import contextlib
import io
import json
import os
import string
import sys
import tarfile
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy
import tokenizers
from PIL import Image

from measuring import Cost, run

QUICKSTART = Path(__file__).resolve().parents[2] / "recipes/quickstart.yaml"
ONE_STEP = "max_duration=1ba", "val_dataset=None", "train_batch_size=8"
SMALL_GPT = "model={gpt2: {model_config: {n_layer: 1, n_embd: 8, n_head: 1}}}"


def fit(data: object, *overrides: str) -> Cost:
    return run("fit", QUICKSTART, f"train_dataset={json.dumps(data)}", *ONE_STEP, *overrides)


def table(rows: int, columns: int, names: int = 2) -> Cost:
    values = np.random.default_rng(0).integers(100, 10_000, (rows, columns)) / 100
    lines = [",".join(["y", *(f"x{column}" for column in range(columns))])]
    lines += [",".join([f"class{number % names}", *map(str, row)]) for number, row in enumerate(values.tolist())]
    Path("t.csv").write_text("\n".join(lines))
    return fit({"table": {"path": "t.csv", "target": "y", "task": "classification"}})


def images(count: int) -> Cost:
    Image.new("RGB", (8, 8)).save("one.png")
    for number in range(count):
        folder = Path("images", f"class{number // 10}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").hardlink_to("one.png")
    return fit({"image_folder": {"path": "images", "crop_size": 8}})


def shards(count: int, per_shard: int) -> Cost:
    image = io.BytesIO()
    Image.new("RGB", (32, 32)).save(image, "png")
    Path("shards/train").mkdir(parents=True)
    with tarfile.open("one.tar", "w") as shard:
        for number in range(per_shard):
            for kind, contents in (("cls", b"%d" % (number % 10)), ("png", image.getvalue())):
                member = tarfile.TarInfo(f"{number}.{kind}")
                member.size = len(contents)
                shard.addfile(member, io.BytesIO(contents))
    for number in range(count):
        Path(f"shards/train/{number:05}.tar").hardlink_to("one.tar")
    return fit({"wds_cifar10": {"remote": "shards"}})


def language_model(path: str, tokenizer: str) -> Cost:
    data = {"text": {"path": path, "tokenizer": tokenizer, "seq_len": 16}}
    return fit(data, SMALL_GPT)


def write_tokenizer(count: int) -> str:
    """Byte-level BPE with that many merges, each of which adds a character to an earlier token."""
    tokens = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    stems, merges = list(string.ascii_lowercase), []
    for number in range(count):
        merges.append((stems[number // 26], string.ascii_lowercase[number % 26]))
        stems.append("".join(merges[-1]))
    vocabulary = {token: number for number, token in enumerate(tokens + stems[26:])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save("tokenizer.json")
    return "tokenizer.json"


def text(characters: int, merges: int = 10_000, alphabet: str = string.ascii_lowercase + "    ") -> Cost:
    codes = np.random.default_rng(0).choice(np.frombuffer(alphabet.encode(), np.uint8), characters)
    Path("t.txt").write_bytes(codes.tobytes())
    return language_model("t.txt", write_tokenizer(merges))


def pairs(count: int) -> Cost:
    rows = (json.dumps({"prompt": f"{number}=", "completion": f"{number:x}"}) for number in range(count))
    Path("t.jsonl").write_text("\n".join(rows))
    return language_model("t.jsonl", "bytes")


def conversations(count: int) -> Cost:
    def chat(number: int) -> list[dict[str, str]]:
        return [{"role": "user", "content": f"{number}"}, {"role": "assistant", "content": f"{number:x}"}]

    Path("t.jsonl").write_text("\n".join(json.dumps({"messages": chat(number)}) for number in range(count)))
    data = {"text": {"path": "t.jsonl", "tokenizer": write_tokenizer(1000), "seq_len": 64, "chat_template": "t.jinja"}}
    Path("t.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {% if m.role == 'assistant' %}{% generation %}{{ m.content }}."
        "{% endgeneration %}{% else %}{{ m.content }} {% endif %}{% endfor %}"
    )
    return fit(data, SMALL_GPT)


def tagged_sentences(count: int) -> Cost:
    Path("t.conll").write_text("".join(f"Ada B-PER\nleft O\nat O\n{number} O\n\n" for number in range(count)))
    data = {"tagged_text": {"path": "t.conll", "tokenizer": "bytes", "seq_len": 32}}
    return fit(data, SMALL_GPT, "objective=token_classification")


def copies(name: str, folder: str, count: int) -> None:
    Path(folder).mkdir(parents=True)
    for number in range(count):
        Path(folder, f"{number}.png").hardlink_to(name)


def masks(count: int) -> Cost:
    Image.new("RGB", (16, 16)).save("image.png")
    Image.fromarray(np.tri(16, dtype=np.uint8)).save("mask.png")
    copies("image.png", "d/images", count)
    copies("mask.png", "d/masks", count)
    return fit({"mask_folder": {"path": "d", "image_size": 16}}, "model={layers: [conv2d: outputs]}")


def boxes(count: int) -> Cost:
    """Ten to an image, in COCO's format."""
    Image.new("RGB", (64, 64)).save("image.png")
    copies("image.png", "d/images", count // 10)
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 64} for n in range(count // 10)],
        "annotations": [{"image_id": n // 10, "category_id": 1, "bbox": [n % 10, 0, 30, 30]} for n in range(count)],
        "categories": [{"id": 1, "name": "a"}],
    }
    Path("d/boxes.json").write_text(json.dumps(coco))
    return fit({"box_folder": {"path": "d", "image_size": 64}}, "model={fpn_detector: {pretrained: false}}")


def piped_rows(count: int) -> Cost:
    table(100, 20)
    header, *rows = Path("t.csv").read_text().splitlines()
    os.mkfifo("pipe")
    text = "\n".join([header, *rows * (count // len(rows))])
    threading.Thread(target=Path("pipe").write_text, args=(text,), daemon=True).start()
    return run("predict", next(Path("runs").iterdir()), "pipe")


def reported_steps(count: int) -> Cost:
    fit({"digits": {}})
    lines = (json.dumps({"epoch": 0, "batch": step, "loss/train": 1 / step}) + "\n" for step in range(1, count + 1))
    next(Path("runs").glob("*/metrics.jsonl")).write_text("".join(lines))
    return run("report", "runs")


def layers(count: int) -> Cost:
    net = ["flatten", {"repeat": {"times": count // 2, "net": [{"linear": 4}, "relu"]}}, {"linear": "outputs"}]
    return fit({"digits": {}}, f"model={json.dumps({'layers': net})}")


def tensors(count: int) -> Cost:
    safetensors.numpy.save_file({f"w{number}": np.zeros(4, np.float32) for number in range(count)}, "weights")
    return run("inspect", "weights")


def points(count: int) -> Cost:
    return run("sweep", QUICKSTART, "--random", "lr=uniform(0.1,1)", "--samples", count, "--print-commands")


CASES: dict[str, tuple[Callable[[int], Cost], int]] = {
    "Rows of a table with 20 columns": (lambda count: table(count, 20), 100_000),
    "Columns of one with 200 rows": (lambda count: table(200, count), 5000),
    "Classes, with 5 rows each": (lambda count: table(5 * count, 2, count), 10_000),
    "Images, 10 to a class": (images, 6000),
    "Tar shards of 100 images": (lambda count: shards(count, 100), 1000),
    "Images in one shard": (lambda count: shards(1, count), 10_000),
    "Characters of text, for BPE": (text, 5_000_000),
    "Characters of one word": (lambda count: text(count, alphabet=string.ascii_lowercase), 200_000),
    "Merges of a tokenizer": (lambda count: text(10_000, count), 50_000),
    "Prompts with completions": (pairs, 100_000),
    "Conversations": (conversations, 20_000),
    "Tagged sentences": (tagged_sentences, 20_000),
    "Masks": (masks, 3000),
    "Boxes in a COCO file": (boxes, 30_000),
    "Rows from a pipe, for `predict`": (piped_rows, 50_000),
    "Steps of a run, for `report`": (reported_steps, 200_000),
    "Layers": (layers, 1000),
    "Tensors in a file, for `inspect`": (tensors, 20_000),
    "Points of a sweep, to plan it": (points, 500),
}


def main() -> None:
    print(f"| Input | Size | Seconds | Peak, MB | At ten times the size: seconds | Peak, MB |\n{'|---' * 6}|")
    for name, (measure, size) in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        cells = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                os.environ["XDG_CACHE_HOME"] = folder
                cost = measure(count)
            cells.append(f"{cost.seconds:.1f} | {cost.peak_bytes / 1e6:.0f}")
        print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
