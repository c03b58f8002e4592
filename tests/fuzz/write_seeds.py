"""Writes a small file of each format, as its own library makes it, for file_fuzzer.cpp: write_seeds.py FOLDER"""

import gzip
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from PIL import Image
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer
from torch import nn

ROOT = Path(__file__).resolve().parents[2]
ARRAY = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
COCO = {
    "images": [{"id": 1, "file_name": "images/a.png", "width": 40, "height": 24}],
    "annotations": [
        {"image_id": 1, "category_id": 3, "bbox": [1, 2.5, 9, 8], "iscrowd": 0, "attributes": {"rotation": 30}},
        {"image_id": "1", "category_id": 3, "segmentation": [[1, 2, 9, 3, 5, 8]]},
    ],
    "categories": [{"id": 0, "name": "all", "supercategory": "none"}, {"id": 3, "name": "a", "supercategory": "all"}],
}
VOC = (
    b'<?xml version="1.0" encoding="latin1"?><annotation><size><width>40</width><height>24</height></size><object>'
    b"<name>a</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8.5</ymax></bndbox>"
    b"</object></annotation>"
)


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def listing(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        names = [name for name in members.namelist() if "sample_inputs" not in name]
        return b"<|>".join(part for name in names for part in (name.encode(), without_notes(name, members.read(name))))


def without_notes(name, contents):
    """They are most of a graph's bytes, and are not read."""
    if "/models/" not in name:
        return contents
    program = json.loads(contents, object_hook=lambda node: node | {"metadata": {}} if "target" in node else node)
    program["graph_module"].pop("module_call_graph")
    return json.dumps(program, separators=(",", ":")).encode()


def exported():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 2), nn.GELU())
    program = torch.export.export(model, (torch.zeros(3, 1, 2, 2),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    return saved(lambda file: torch.export.save(program, file))


def images():
    exif = Image.Exif()
    exif[0x112] = 6
    image = Image.fromarray(ARRAY).resize((40, 24))
    for kind, mode in [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("WEBP", "RGBA"),
        ("TIFF", "RGBA"),
        ("TIFF", "P"),
        ("BMP", "P"),
    ]:
        for options in ({}, {"exif": exif}):
            file = io.BytesIO()
            image.convert(mode).save(file, kind, **options)
            yield file.getvalue()


def tokenizers():
    pairs = ByteLevelBPETokenizer({"a": 0, "b": 1, "ab": 2}, [("a", "b")], unicode_normalizer="nfc")
    pairs.add_special_tokens(["<s>"])
    pieces = BertWordPieceTokenizer({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "##b": 4})
    return [tokenizer.to_str().encode() for tokenizer in (pairs, pieces)]


def main():
    weights = {"state_dict": nn.BatchNorm1d(2).state_dict() | {"view": torch.ones(3, 2).t()[1:]}}
    table = b'Title\nid;x;when;y\n1;"1.234,5";2024-01-31 10:00+01:00;a\n2;NA;31.01.2024;"b\n""c"\n'
    seeds = {
        "a": [
            safetensors.numpy.save({"x": ARRAY}),
            saved(lambda file: np.save(file, ARRAY.T)),
            saved(lambda file: np.savez(file, x=ARRAY)),
            saved(lambda file: np.savez_compressed(file, x=ARRAY)),
        ],
        "c": [(ROOT / "tests/golden/version-1.checkpoint").read_bytes(), safetensors.numpy.save({"x": ARRAY})],
        "e": [listing(exported())],
        "f": [table, table + b"\n", b'{"x": "a\\"",\n"y": [1]}\n{"x": 2}\n'],
        "g": [
            b'{"batch": 1, "precision_recall": {"eval": {"positive_class": "a", "points": [[0.5, 1], [1, 0.5]]}}}',
            b'{"batch": 1, "predicted_against_true": {"a": {"low": 0, "high": 1, "bins": 2, "counts": [[0, 1, 3]]}}}',
        ],
        "h": [b'{"batch": 1, "classes": ["a", "b", "c"], "counts": {"eval": [[0, 1, 2], [2, 2, 1]]}}'],
        "i": list(images()),
        "k": tokenizers(),
        "l": [b'{"epoch": 0, "batch": 1, "loss/train": 2.5}\n{"epoch": 1, "batch": 2, "baseline/eval/F1": null}\n'],
        "m": list(images()),
        "o": [json.dumps(COCO).encode()],
        "v": [VOC],
        "y": [b"0 0.5 0.5 0.2 0.4\r\n2 0.1 0.1 0.6 0.2 0.3 0.9\n"],
        "p": [pickle.dumps(ARRAY, protocol) for protocol in (2, 4, 5)],
        "n": [b"-DOCSTART- O\n\n# id = 1\nAda B-PER\nLovelace I-PER\nleft O\n", b"1\tAda\tS-PER\n2\tleft\tO\n"],
        "s": [
            b'{"tokens": ["Ada", "left"], "tags": ["B-PER", "O"]}',
            b'{"text": "Zo\\u00eb left", "spans": [[0, 3, "PER"], {"start": 4, "end": 8, "label": "ACT"}]}',
        ],
        "t": [
            table,
            gzip.compress(table),
            table.decode().encode("utf-16"),
            b"   a b  wait    y\n-----\n0  1 kg  1:02:03  a\n1        8:24 AM  b\n2  ($2)  2019-01  Total\n",
            b'{"x": [1, NaN], "y": 1}\n{"x": {}, "y": 2}',
        ],
        "w": [
            saved(lambda file: torch.save(weights, file)),
            saved(lambda file: torch.save(weights, file, _use_new_zipfile_serialization=False)),
        ],
        "x": [b"\0\0\x08\x02\0\0\0\x02\0\0\0\x01ab"],
        "z": [listing(saved(lambda file: torch.save(weights, file)))],
    }
    for reader, files in seeds.items():
        for number, contents in enumerate(files):
            Path(sys.argv[1], f"{reader}{number}").write_bytes(reader.encode() + contents)


if __name__ == "__main__":
    main()
