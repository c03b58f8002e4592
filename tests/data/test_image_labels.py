"""Images whose targets come from a table."""

from pathlib import Path

import numpy as np
import pytest

from images import folder, write_folder
from support import column, fit, fit_on, predictions, trainctl


def write_labels(lines, header="file,kind"):
    Path("t.csv").write_text("\n".join([header, *lines]) + "\n")


@pytest.fixture
def files():
    write_folder()
    return sorted(path.relative_to("pets") for path in Path("pets").glob("*/*"))


@pytest.mark.parametrize(
    "name", [str, lambda file: file.with_suffix(""), "pets/{}".format, lambda file: str(file).replace("/", "\\")]
)
def test_a_table_gives_the_run_that_folders_give(name, files):
    write_labels(f"{name(file)},{file.parent}" for file in files)
    fit_on(folder())
    fit_on(folder("labels: t.csv"), "run_name=b")
    for key in ("loss/train", "metrics/eval/Accuracy"):
        assert column("a", key) == column("b", key)


def test_numbers_are_predicted_in_their_own_units(files):
    weights = np.array([1000.5 + 80 * (file.parent.name == "dog") + number for number, file in enumerate(files)])
    write_labels(f"{file},{weight}" for file, weight in zip(files, weights, strict=True))
    score = fit_on(folder("labels: t.csv")).result["metrics"]["metrics/eval/MAE"]
    predicted = np.array([float(row["prediction"]) for row in predictions("pets")])
    assert score == pytest.approx(np.abs(predicted - weights).mean(), rel=1e-4)
    assert score < 100
    assert "labels: missing" in trainctl("eval", "a", f"val_dataset={folder()}", code=2).err


def test_groups_are_held_out_whole(files):
    write_labels((f"{file},{file.parent},p{number % 4}" for number, file in enumerate(files)), "file,kind,owner")
    data = folder("labels: t.csv, target: kind")
    ran = fit(f"train_dataset={data}", "val_dataset=None", "val_fraction=0.2", "val_group=owner", "train_batch_size=8")
    assert ran.result["metrics"]["metrics/eval/samples"] == 8


@pytest.mark.parametrize(
    ("last", "message"),
    [("cat/99.jpg,cat", "is no image in pets"), ("00.jpg,cat", "fits several images"), ("cat/00.jpg,dog", "twice")],
)
def test_a_row_must_name_one_image_of_its_own(last, message, files):
    write_labels([*(f"{file},{file.parent}" for file in files), last])
    assert message in fit_on(folder("labels: t.csv"), code=3).err
