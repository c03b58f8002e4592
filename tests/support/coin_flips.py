"""Data of each kind whose labels are coin flips, and which a test can edit while it keeps track of each sample."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from language import from_config, write_records
from support import metadata, probabilities
from tables import as_csv

HELD_OUT, TRAINED = 1, 2
MLP = "model={mlp: {hidden: [8]}}"
GPT = from_config("gpt2", n_layer=1, n_positions=128)
BERT = from_config("bert_classification", num_hidden_layers=1, max_position_embeddings=128)


@dataclass(frozen=True)
class Sample:
    """`number` says which sample it is, through all its edits."""

    number: int
    label: int
    version: int = 0  # Each changes the last of its inputs.

    def values(self):
        values = np.random.default_rng(self.number).integers(256, size=12)
        values[-1] = (values[-1] + 37 * self.version) % 256
        return values

    def text(self):
        return " ".join(f"{value:03}" for value in self.values())


def flips(count, start=0):
    return [
        Sample(number, int(np.random.default_rng([number, 1]).integers(2))) for number in range(start, start + count)
    ]


def write_table(samples):
    rows = [[*(sample.values() / 8), "ab"[sample.label]] for sample in samples]
    Path("d.csv").write_text(as_csv(rows, [f"x{column}" for column in range(12)] + ["y"]))


def write_arrays(samples):
    inputs = np.array([sample.values() / 256 for sample in samples], np.float32)
    np.savez("d.npz", inputs=inputs, targets=[sample.label for sample in samples])


def write_images(samples):
    """They are read by class and name, so the list is sorted likewise."""
    shutil.rmtree("d", ignore_errors=True)
    samples.sort(key=lambda sample: (sample.label, sample.number, sample.version))
    for sample in samples:
        path = Path(f"d/{'ab'[sample.label]}/{sample.number:05}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.values().astype(np.uint8).reshape(2, 2, 3)).resize((8, 8)).save(path)


def write_labelled_text(samples):
    Path("d.csv").write_text(as_csv([[sample.text(), "ab"[sample.label]] for sample in samples], ["text", "y"]))


def write_pairs(samples):
    write_records("d.jsonl", [{"prompt": sample.text(), "completion": "ab"[sample.label]} for sample in samples])


def write_documents(samples):
    write_records("d.jsonl", [{"text": f"{sample.text()} {sample.label}"} for sample in samples])


def write_lines(samples):
    """Lines of 40 to 47 bytes are each one passage."""
    Path("d.txt").write_text("".join(f"line {sample.text().replace(' ', '')} {sample.label}\n" for sample in samples))


@dataclass(frozen=True)
class Kind:
    write: object
    key: str
    settings: dict
    model: str
    has_classes: bool = True

    @property
    def path(self):
        return self.settings["path"]

    def arguments(self, **settings):
        dataset = json.dumps({self.key: self.settings | {"drop_last": False} | settings})
        return [self.model, f"train_dataset={dataset}", "val_dataset=None", "schedulers=None"]


KINDS = {
    "table": Kind(write_table, "table", {"path": "d.csv", "target": "y"}, MLP),
    "arrays": Kind(write_arrays, "tensors", {"path": "d.npz"}, MLP),
    "images": Kind(write_images, "image_folder", {"path": "d", "crop_size": 8}, MLP),
    "labelled_text": Kind(
        write_labelled_text, "table", {"path": "d.csv", "target": "y", "text": "text", "tokenizer": "bytes"}, BERT
    ),
    "pairs": Kind(write_pairs, "text", {"path": "d.jsonl"}, GPT, False),
    "records": Kind(write_documents, "text", {"path": "d.jsonl", "seq_len": 16}, GPT, False),
    "running_text": Kind(write_lines, "text", {"path": "d.txt", "seq_len": 16}, GPT, False),
}
TABLE = KINDS["table"]


def sides(checkpoint):
    """The side of each sample of the checkpoint's training data, in its order."""
    return load_file(checkpoint)["data.sides"][: json.loads(metadata(checkpoint)["data"])["own_samples"]]


def on_side(side, samples, checkpoint):
    return {sample.number for sample, own in zip(samples, sides(checkpoint), strict=True) if own == side}


def losses(kind, samples, checkpoint):
    """Each sample's cross-entropy, by way of `predict`."""
    predicted = probabilities(kind.path, checkpoint=checkpoint)
    return -np.log(predicted[np.arange(len(samples)), [sample.label for sample in samples]])
