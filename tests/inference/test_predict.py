"""`predict` and `export`."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from following import exported_module
from support import LATEST, fit, fit_on, predictions, probabilities, trainctl
from tables import HEADER, KINDS, as_csv, changed, make_rows, table, write_table


@pytest.fixture
def trained():
    """Leaves only the checkpoint of a run on the table, as `model`."""
    write_table()
    fit_on(table())
    shutil.copy(LATEST, "model")
    shutil.rmtree("a")
    Path("t.csv").unlink()
    return {"checkpoint": "model"}


def test_columns_are_matched_by_name_and_order_and_ids_are_kept(trained):
    rows = make_rows(40, seed=1)
    write_table(rows, "new.csv")
    expected = predictions("new.csv", **trained)
    assert list(expected[0]) == ["id", "prediction", "confidence"]
    assert [row["id"] for row in expected] == [row[0] for row in rows]
    assert {row["prediction"] for row in expected} == set(KINDS)

    order = [6, 4, 3, 0, 2, 1]
    shuffled = [["x", *(row[index] for index in order)] for row in reversed(rows)]
    write_table(shuffled, "new.csv", ["extra", *(HEADER[index].title() for index in order)])
    again = predictions("new.csv", **trained)[::-1]
    assert [(row["Id"], row["prediction"]) for row in again] == [(row["id"], row["prediction"]) for row in expected]

    write_table([row[:5] + row[6:] for row in rows], "bare.csv", None)
    assert predictions("bare.csv", **trained) == expected
    assert predictions("-", input=as_csv(rows), **trained) == expected


def test_one_row_and_no_row(trained):
    for count in (1, 0):
        write_table(make_rows(count), "new.csv")
        assert len(trainctl("predict", "model", "new.csv").out.splitlines()) == 1 + count


def test_a_large_input_is_read_in_portions(trained):
    rows = make_rows(1000)
    write_table(rows, "small.csv")
    write_table(rows * 160, "large.csv")
    small, large = (predictions(name, **trained) for name in ("small.csv", "large.csv"))
    assert [(row["id"], row["prediction"]) for row in large] == [(row["id"], row["prediction"]) for row in small] * 160


def test_users_text_stays_text_in_a_spreadsheet():
    rows = changed(make_rows(), kind=lambda kind: f"={kind}()", id=lambda name: f"@{name}")
    write_table(rows)
    fit_on(table())
    first = predictions("t.csv")[0]
    assert first["id"] == "'@r000" and first["prediction"].startswith("'=")
    trainctl("predict", LATEST, "t.csv", "-o", "p.jsonl")
    line = json.loads(Path("p.jsonl").read_text().splitlines()[0])
    assert line == {"id": "@r000", "prediction": first["prediction"][1:], "confidence": float(first["confidence"])}


def test_a_failure_leaves_the_old_output(trained):
    Path("p.csv").write_text("prediction\nold\n")
    write_table([row[:3] for row in make_rows()], "new.csv", HEADER[:3])
    error = trainctl("predict", "model", "new.csv", "-o", "p.csv", code=3).err
    assert "new.csv: has no column town, day, price, which the model reads" in error
    rows = make_rows()
    rows[50][1] = "big"
    write_table(rows, "new.csv")
    assert 'new.csv:52: column size: "big"' in trainctl("predict", "model", "new.csv", "-o", "p.csv", code=3).err
    assert "is being read" in trainctl("predict", "model", "new.csv", "-o", "new.csv", code=2).err
    assert Path("p.csv").read_text() == "prediction\nold\n"


def clipped(value, feature):
    margin = (feature["max"] - feature["min"]) / 2
    edge = np.clip(value, feature["min"] - margin, feature["max"] + margin)
    return float(edge + margin * np.tanh((value - edge) / margin))


def encode(row, features):
    """As docs/exporting.md describes preprocessing.json."""
    inputs = []
    for feature in features:
        cell = row[HEADER.index(feature["name"])]
        if "part" in feature:
            day = datetime.date.fromisoformat(cell)
            cell = str({"weekday": day.isoweekday(), "month": day.month}[feature["part"]])
        if feature["type"] == "category":
            inputs += [cell.casefold() == category for category in feature["categories"]]
            continue
        if feature["type"] == "date":
            cell = (datetime.date.fromisoformat(cell) - datetime.date(1970, 1, 1)).days
        inputs.append(0 if cell == "" else (clipped(cell, feature) - feature["mean"]) / feature["std"])
        inputs += [cell == ""] * feature["flags_blanks"]
    return inputs


@pytest.mark.parametrize("target", ["kind", "price"])
def test_python_reproduces_predict_from_an_export_with_blanks_far_values_and_unseen_categories(target):
    rows = make_rows()
    rows[0][1] = ""
    write_table(rows)
    fit_on(table(target))
    rows[1][2], rows[2][3], rows[3][3] = "", "Oslo", ""
    rows[4][1], rows[5][1] = 115, -1e9
    write_table(rows, "new.csv")
    trainctl("export", LATEST, "-o", "out")
    fitted = json.loads(Path("out/preprocessing.json").read_text())
    outputs = exported_module()(torch.tensor([encode(row, fitted["features"]) for row in rows])).detach()
    if target == "kind":
        assert json.loads(Path("out/labels.json").read_text()) == KINDS
        np.testing.assert_allclose(probabilities("new.csv"), outputs.softmax(1), atol=1e-5)
    else:
        values = [float(row["prediction"]) for row in predictions("new.csv")]
        np.testing.assert_allclose(
            values, outputs[:, 0] * fitted["target"]["std"] + fitted["target"]["mean"], rtol=1e-5
        )


@pytest.mark.parametrize("model", ["mnist_classifier", "{resnet_cifar: {model_name: resnet_20}}"])
def test_a_built_in_model_is_exported_with_its_module_and_predicts_from_arrays(model):
    fit(f"model={model}", "max_duration=3ba")
    pixels = np.random.default_rng(0).integers(17, size=(5, 8, 8), dtype=np.uint8)
    np.save("new.npy", pixels)
    trainctl("export", LATEST, "-o", "out")
    expected = exported_module()(torch.tensor(pixels)[:, None] / 16).softmax(1).detach()
    np.testing.assert_allclose(probabilities("new.npy"), expected, atol=1e-5)


def test_export_replaces_nothing_unasked(trained):
    Path("out").mkdir()
    Path("out/model.py").write_text("mine")
    for more in ([], ["--overwrite"]):
        assert "out/model.py: exists already" in trainctl("export", "model", "-o", "out", *more, code=2).err
    assert [(file.name, file.read_text()) for file in Path("out").iterdir()] == [("model.py", "mine")]


def test_rows_of_empty_cells_are_answered_in_place(trained):
    write_table([*make_rows(2), [""] * 7, ["NA"] * 7], "new.csv")
    *_, empty, missing = predictions("new.csv", **trained)
    assert (empty["id"], empty["confidence"]) == ("", missing["confidence"])
