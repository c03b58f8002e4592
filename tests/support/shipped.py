"""Runs of each kind that an export can answer for. Each function trains run `a`, and writes new samples."""

import csv
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import transformers
from PIL import Image

from images import folder, make_image, write_folder
from language import fit_text, sentences, write_records
from support import LATEST, fit_on, trainctl
from tables import HEADER, make_rows, table, write_table
from text_jobs import BASE, saved_model


def rows_of(file):
    with open(file, newline="") as lines:
        return list(csv.DictReader(lines))


def on_a_table(target="kind", *arguments, more=""):
    rows = [[*row, ["yes", "no"][row[1] > 55], "|".join([row[5], row[3][0]])] for row in make_rows(200)]
    rows[0][1] = ""
    header = [*HEADER, "small", "tags"]
    write_table(rows, header=header)
    fit_on(table(target, more=more), *arguments)
    rows[1][2], rows[2][3], rows[3][3], rows[4][4] = "NA", "Oslo", " NEW  york", ""
    rows[5][1], rows[6][1], rows[7][1], rows[8][2] = 115, -1e9, "inf", "1,234.5"
    write_table(rows[:70], "new.csv", header)
    return "new.csv", rows_of("new.csv")


def write_new_images():
    Path("new").mkdir()
    make_image(61, 47, 1).save("new/0.png")
    make_image(9, 30, 2).convert("L").save("new/1.png")
    turned = Image.Exif()
    turned[274] = 6
    make_image(40, 71, 3).save("new/2.jpg", exif=turned)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(1500, 9, 3), dtype=np.uint8)).save("new/3.png")
    return "new", sorted(Path("new").iterdir())


def on_images(keys="", *arguments):
    write_folder()
    fit_on(folder(keys), *arguments)
    return write_new_images()


def on_images_with_transformers():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    config = transformers.AutoConfig.for_model("dinov2", **sizes, id2label={0: "cat", 1: "dog"})
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained("base")
    processor = {"size": {"shortest_edge": 39}, "crop_size": {"height": 32, "width": 32}}
    Path("base/preprocessor_config.json").write_text(json.dumps(processor))
    write_folder()
    fit_on("{image_folder: {path: pets}}", BASE, "max_duration=2ba")
    return write_new_images()


def on_texts(columns=("text",), labels=("no", "yes")):
    saved_model(transformers.AutoModel)
    texts = {name: sentences(12, seed, most=60) for seed, name in enumerate(columns)}
    rows = [{name: texts[name][at] for name in columns} | {"y": labels[at % len(labels)]} for at in range(12)]
    write_records("t.jsonl", rows)
    fit_text(BASE, {"table": {"path": "t.jsonl", "text": list(columns), "target": "y", "seq_len": 24}})
    return "t.jsonl", rows


def answers_of_trainctl(samples, *arguments):
    lines = trainctl("predict", LATEST, samples, "--format", "jsonl", *arguments).out.splitlines()
    return [{key: value for key, value in json.loads(line).items() if key not in ("id", "file")} for line in lines]


def assert_same_answers(found, expected, tolerance=1e-5):
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        assert list(ours) == list(theirs)
        for key, value in theirs.items():
            assert ours[key] == (pytest.approx(value, rel=1e-5, abs=tolerance) if isinstance(value, float) else value)


def exported_script():
    trainctl("export", LATEST, "-o", "out")
    return runpy.run_path("out/model.py")
