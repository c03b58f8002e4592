"""Checkpoints as a stranger might have changed them."""

import json
from pathlib import Path

import numpy as np
import xxhash
import yaml
from safetensors.numpy import load_file, save_file

from support import LATEST, fit, metadata, scoring

TEXT = "the quick brown fox jumps over a lazy dog\n" * 20
TYPES = {"float32": "F32", "int64": "I64", "uint8": "U8"}


def forge(recipe=None, tensors=None, path="forged", **entries):
    """Run a's checkpoint with other top-level keys, tensors and metadata, and checksums to match. None removes."""
    header = metadata(LATEST) | {key: json.dumps(value) for key, value in entries.items()}
    header["recipe"] = json.dumps(yaml.safe_load(header["recipe"]) | (recipe or {}))
    stored = {name: array for name, array in (load_file(LATEST) | (tensors or {})).items() if array is not None}
    header["checksums"] = json.dumps({name: xxhash.xxh3_64_hexdigest(stored[name].tobytes()) for name in stored})
    del header["header_checksum"]
    parts = [text for pair in sorted(header.items()) for text in pair]
    for name, array in sorted(stored.items()):
        parts += [name, TYPES[array.dtype.name], ",".join(map(str, array.shape))]
    header["header_checksum"] = xxhash.xxh3_64_hexdigest("".join(part + "\0" for part in parts).encode())
    save_file(stored, path, header)


def asset(text):
    return np.frombuffer(text.encode(), np.uint8)


def fit_language_model(data="{text: {path: t.txt, seq_len: 8}}", *arguments):
    Path("t.txt").write_text(TEXT)
    model = "model={gpt2: {model_config: {n_layer: 1, n_head: 1, n_embd: 4, n_positions: 8}}}"
    usual = "train_batch_size=2", "max_duration=1ba"
    evaluated = () if "val_dataset=None" in arguments else scoring(data)
    return fit(model, f"train_dataset={data}", *evaluated, *usual, *arguments)
