"""Several labels for each sample, against scikit-learn, PyTorch and transformers."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from PIL import Image
from sklearn import metrics

from images import make_image
from language import (
    assert_same_weights,
    assert_steps_match,
    exported,
    fit_text,
    pretrained,
    sentences,
    tiny,
    write_records,
)
from support import LATEST, column, fit, fit_on, predictions, probabilities, trainctl, trained_state

NAMES = ["comedy", "drama", "sci fi", "war"]
DRAW = np.random.default_rng(0)
INPUTS = DRAW.normal(size=(240, 3)).round(3)
PRESENT = (INPUTS @ DRAW.normal(size=(3, 4)) + DRAW.normal(size=(240, 4)) > [0, 0.5, 1, 2]).astype(int)
LISTS = [[name for name, flag in zip(NAMES, flags, strict=True) if flag] for flags in PRESENT]


def rows(targets):
    return [
        dict(zip("xyz", inputs.tolist(), strict=True)) | target for inputs, target in zip(INPUTS, targets, strict=True)
    ]


def write_csv(path, table):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def tags(write):
    return rows({"tags": write(labels)} for labels in LISTS)


def flags(no, yes):
    return rows({name: yes if name in labels else no for name in NAMES} for labels in LISTS)


def write_parquet(path, table):
    pq.write_table(pa.Table.from_pylist(table), path)


COLUMNS = json.dumps(NAMES)
NAMED = "objective=multi_label"
# How to write the file, its rows, `target`, and further keys.
LAYOUTS = {
    "a list in JSON": (write_records, tags(list), "tags", []),
    "null for no labels": (write_records, tags(lambda labels: labels or None), "tags", []),
    "a list in Parquet": (write_parquet, tags(lambda labels: labels[::-1]), "tags", []),
    "an object": (write_records, tags(lambda labels: {name: name in labels for name in NAMES}), "tags", []),
    "bars": (write_csv, tags("|".join), "tags", [NAMED]),
    "commas and spaces": (write_csv, tags(", ".join), "tags", [NAMED]),
    "a delimiter that is named": (write_csv, tags("/".join), "tags", ["objective={multi_label: {delimiter: /}}"]),
    "a list that pandas printed": (write_csv, tags(repr), "tags", [NAMED]),
    "a set that pandas printed": (write_csv, tags(lambda labels: repr(set(labels))), "tags", [NAMED]),
    "a tuple that pandas printed": (write_csv, tags(lambda labels: repr(tuple(labels))), "tags", [NAMED]),
    "an array of PostgreSQL": (write_csv, tags(lambda labels: "{" + ",".join(labels) + "}"), "tags", [NAMED]),
    "an array that NumPy printed": (write_csv, tags(lambda labels: str(np.array(labels))), "tags", [NAMED]),
    "columns of 0 and 1": (write_csv, flags(0, 1), COLUMNS, []),
    "columns of floats": (write_parquet, flags(0.0, 1.0), COLUMNS, []),
    "columns of truth values": (write_csv, flags(False, True), COLUMNS, []),
    "columns of blanks and 1": (write_csv, flags("", 1), COLUMNS, []),
}


def table(target="tags", path="t"):
    return f"{{table: {{path: {path}, target: {target}, shuffle: false}}}}"


def assert_scores_as_scikit_learn(scores, present, predicted, threshold=0.5):
    expected = {"CrossEntropy": metrics.log_loss(present.ravel(), predicted.ravel())}
    for average in ("micro", "macro"):
        name = average.title()
        expected[name + "F1"] = metrics.f1_score(present, predicted > threshold, average=average, zero_division=0)
        expected[name + "AveragePrecision"] = metrics.average_precision_score(present, predicted, average=average)
    assert {name: scores[f"metrics/eval/{name}"] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_scikit_learns_scores(layout):
    write, data, target, more = LAYOUTS[layout]
    write("t", data)
    scores = fit_on(table(target), *more).result["metrics"]
    assert scores["metrics/eval/samples"] == len(LISTS)
    assert scores["metrics/eval/MicroAveragePrecision"] > scores["baseline/eval/MicroAveragePrecision"] + 0.1
    assert list(predictions("t", "--probabilities")[0])[-4:] == [f"probability_{name}" for name in NAMES]
    assert_scores_as_scikit_learn(scores, PRESENT, probabilities("t"))
    assert trainctl("eval", LATEST).result["metrics"]["metrics/eval/MacroF1"] == scores["metrics/eval/MacroF1"]


@pytest.mark.parametrize("write", [lambda ones: ones.tolist(), lambda ones: np.flatnonzero(ones).tolist()])
def test_a_list_of_numbers_is_flags_or_ids(write):
    write_records("t", rows({"tags": write(ones)} for ones in PRESENT))
    assert_scores_as_scikit_learn(fit_on(table()).result["metrics"], PRESENT, probabilities("t"))


def test_arrays_of_flags_work_too():
    np.savez("t.npz", inputs=INPUTS, targets=PRESENT)
    scores = fit_on("{tensors: {path: t.npz}}", NAMED).result["metrics"]
    assert_scores_as_scikit_learn(scores, PRESENT, probabilities("t.npz"))
    np.savez("t.npz", inputs=INPUTS, targets=2 * PRESENT)
    assert "outside 0 to 1" in fit_on("{tensors: {path: t.npz}}", NAMED, "run_name=b", code=3).err


def test_the_loss_is_pytorchs():
    write_records("t", tags(list))
    fit_on(table(), "lr=0", "max_duration=1ba", "model.dropout=0", "grad_accum=3")
    expected = torch.nn.functional.binary_cross_entropy(
        torch.tensor(probabilities("t")[:16]), torch.tensor(PRESENT[:16]).double()
    )
    assert column("a", "loss/train") == pytest.approx([expected.item()], rel=1e-5)


def test_the_threshold_decides_the_labels_and_their_f1():
    write_csv("t", tags(";".join))
    scores = fit_on(table(), "objective={multi_label: {threshold: 0.3}}").result["metrics"]
    predicted = probabilities("t")
    assert_scores_as_scikit_learn(scores, PRESENT, predicted, 0.3)
    expected = [[name for name, chance in zip(NAMES, row, strict=True) if chance > 0.3] for row in predicted]
    assert [row["prediction"] for row in predictions("t")] == [";".join(labels) for labels in expected]
    lines = trainctl("predict", LATEST, "t", "--format", "jsonl").out.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == expected


@pytest.mark.filterwarnings("ignore:No positive class")
def test_a_label_that_the_evaluation_lacks_counts_as_in_scikit_learn():
    write_records("t", tags(list))
    is_kept = PRESENT[:, 3] == 0
    write_csv("v", [row for row, kept in zip(tags("|".join), is_kept, strict=True) if kept])
    scores = fit_on(table(), "val_dataset={table: {path: v, held_out: false}}").result["metrics"]
    assert_scores_as_scikit_learn(scores, PRESENT[is_kept], probabilities("v"))


def test_the_baselines_are_those_of_constant_guesses():
    write_records("t", tags(list))
    scores = fit_on(table()).result["metrics"]
    shares = np.tile(PRESENT.mean(0), (len(PRESENT), 1))
    expected = {
        "MicroF1": max(metrics.f1_score(PRESENT, shares >= least, average="micro") for least in shares[0]),
        "MacroF1": metrics.f1_score(PRESENT, shares > 0, average="macro"),
        "MicroAveragePrecision": metrics.average_precision_score(PRESENT, shares, average="micro"),
        "MacroAveragePrecision": metrics.average_precision_score(PRESENT, shares),
        "CrossEntropy": metrics.log_loss(PRESENT.ravel(), shares.ravel()),
    }
    assert {name: scores[f"baseline/eval/{name}"] for name in expected} == pytest.approx(expected)


def test_ranks_give_the_scores_of_one_process():
    write_records("t", tags(list))
    scores = fit_on(table(), "-n", 2, "eval_batch_size=239").result["metrics"]
    assert_scores_as_scikit_learn(scores, PRESENT, probabilities("t"))


def test_a_run_with_held_out_rows_resumes_exactly():
    write_records("t", tags(list))
    settings = f"train_dataset={table()}", "val_dataset=None", "val_fraction=0.25", "train_batch_size=16"
    settings += ("compute_training_metrics=true",)
    assert fit(*settings).result["metrics"]["metrics/eval/samples"] == 60
    fit(*settings, "run_name=b", "--pause-at", "11ba", code=75)
    fit(*settings, "run_name=b", "--resume")
    assert column("a", "metrics/train/MicroF1") == column("b", "metrics/train/MicroF1")
    assert trained_state("a") == trained_state("b")


@pytest.mark.parametrize("layout", ["a list in JSON", "bars", "a list that pandas printed", "columns of 0 and 1"])
def test_init_drafts_it(layout):
    write, data, target, _ = LAYOUTS[layout]
    write("t", data)
    trainctl("init", "t", "--target", target, "-o", "draft.yaml")
    assert yaml.safe_load(Path("draft.yaml").read_text())["objective"] == "multi_label"
    scores = trainctl("fit", "draft.yaml", "max_duration=10ep").result["metrics"]
    assert scores["metrics/eval/CrossEntropy"] < scores["baseline/eval/CrossEntropy"]


@pytest.mark.parametrize(
    "cells", [["Paris, France", "Rome, Italy", "Lyon, France"], [f"{n // 9},{n % 9}" for n in range(80)]]
)
def test_init_does_not_take_every_comma_for_a_delimiter(cells):
    write_csv("t", rows({"tags": cells[row % len(cells)]} for row in range(240)))
    assert "multi_label" not in trainctl("init", "t", "--target", "tags").out


def test_a_row_with_an_unknown_flag_is_left_out():
    data = flags(0, 1)
    data[5]["war"] = ""
    write_csv("t", data)
    ran = fit_on(table(COLUMNS))
    assert "t:7: leaving out 1 row with a blank target" in ran.err
    assert ran.result["metrics"]["metrics/eval/samples"] == 239


def test_mistakes_are_named():
    write_csv("t", tags(" ".join))
    assert "set objective.multi_label.delimiter to space" in fit_on(table(), NAMED, code=2).err
    write_csv("t", flags(0, 2))
    assert "metrics/eval/war_Accuracy" in fit_on(table(COLUMNS), "run_name=heads", "max_duration=1ba").result["metrics"]
    assert '"2" is neither 0 nor 1' in fit_on(table(COLUMNS), NAMED, code=3).err
    write_records("t", tags(list))
    write_records("v", tags(lambda labels: [*labels, "horror"]))
    assert (
        'v:1: "horror" is none of the model\'s labels' in fit_on(table(), "val_dataset={table: {path: v}}", code=3).err
    )
    assert "class_weights" in fit_on(table(), "model.class_weights=balanced", code=2).err


def test_text_trains_as_in_transformers_and_its_export_says_so():
    settings = {"problem_type": "multi_label_classification", "id2label": dict(enumerate(NAMES[::-1]))}
    model, tokenizer = tiny("bert_classification", **settings)
    texts = sentences(24)
    write_records("t", [{"text": text, "tags": labels} for text, labels in zip(texts, LISTS, strict=False)])
    fit_text(pretrained("bert_classification"), {"table": {"path": "t", "target": "tags"}})
    labels = torch.tensor(PRESENT[:24, ::-1].copy()).float()
    batches = [
        {**tokenizer(texts[at : at + 4], padding=True, return_tensors="pt"), "labels": labels[at : at + 4]}
        for at in (0, 4, 8)
    ]
    assert_steps_match(model, batches)
    opened = exported("bert_classification")
    assert_same_weights(opened, model)
    assert (opened.config.problem_type, opened.config.id2label) == tuple(settings.values())
    assert json.loads(Path("out/labels.json").read_text()) == NAMES[::-1]


def test_images_take_their_labels_from_a_table():
    Path("photos").mkdir()
    for number, ones in enumerate(PRESENT[:48]):
        pixels = np.array(make_image(16, 16, number)) // 4
        pixels[:, ones.repeat(4) > 0] += 150
        Image.fromarray(pixels).save(f"photos/{number:02}.png")
    write_csv("t.csv", [{"id": f"{number:02}", "tags": "|".join(LISTS[number])} for number in range(48)][::-1])
    scores = fit_on("{image_folder: {path: photos, labels: t.csv, crop_size: 16}}", NAMED, "max_duration=8ep").result[
        "metrics"
    ]
    assert scores["metrics/eval/MicroAveragePrecision"] > 0.9
    assert_scores_as_scikit_learn(scores, PRESENT[:48], probabilities("photos"))
    assert "objective: multi_label" in trainctl("init", "photos", "--labels", "t.csv").out


def test_a_stray_delimiter_stops_the_run():
    write_csv("t", [*tags(", ".join)[:-1], {"x": 0, "y": 0, "z": 0, "tags": "war; drama"}])
    assert "has ; in 1 cell and , in" in fit_on(table(), NAMED, code=2).err
