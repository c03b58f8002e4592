"""`init` drafts recipes that work."""

import csv
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from sklearn.datasets import load_digits

from support import PENGUINS, needs_penguins, trainctl
from tables import HEADER, write_table


def init_and_fit(*arguments, overrides=()):
    trainctl("init", *arguments, "-o", "draft.yaml")
    return trainctl("fit", "draft.yaml", *overrides).result["metrics"]


@needs_penguins
def test_penguins_are_told_apart():
    assert init_and_fit(PENGUINS, "--target", "species")["metrics/eval/Accuracy"] >= 0.95


@needs_penguins
def test_penguins_are_weighed_twice_as_well_as_by_the_mean():
    masses = [float(row["body_mass_g"]) for row in csv.DictReader(PENGUINS.open()) if row["body_mass_g"]]
    assert init_and_fit(PENGUINS, "--target", "body_mass_g")["metrics/eval/RMSE"] < np.std(masses) / 2


def test_a_draft_holds_data_out_and_its_commented_types_are_valid():
    write_table(name="my {pets}: #1.csv", header=[*HEADER[:3], "town: {x}\nseed", *HEADER[4:]])
    ran = trainctl("init", "my {pets}: #1.csv")
    assert "taking price for the target" in ran.err
    recipe = yaml.safe_load(ran.out)
    assert (recipe["val_fraction"], recipe["train_dataset"]["table"]["task"]) == (0.2, "regression")

    Path("plain.yaml").write_text(ran.out)
    Path("typed.yaml").write_text(ran.out.replace("# types:", "types:").replace("    #   ", "      "))
    assert len(yaml.safe_load(Path("typed.yaml").read_text())["train_dataset"]["table"]["types"]) == 6
    plain, typed = (trainctl("fit", f"{name}.yaml").result["metrics"] for name in ("plain", "typed"))
    assert plain == typed


def write_digits(root, numbers):
    digits = load_digits()
    for number in numbers:
        folder = Path(root, str(digits.target[number]))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[number] * 15).astype(np.uint8)).save(folder / f"{number}.png")


@pytest.mark.parametrize("has_splits", [False, True])
def test_a_folder_of_images_is_learned(has_splits):
    write_digits("digits/train" if has_splits else "digits", range(600))
    if has_splits:
        write_digits("digits/val", range(600, 690))
    metrics = init_and_fit("digits", overrides=["max_duration=15ep"])
    assert metrics["metrics/eval/Accuracy"] > 0.85
    assert metrics["metrics/eval/samples"] == (90 if has_splits else 120)


def test_arrays_are_learned():
    digits = load_digits()
    np.savez("d.npz", x=digits.data / 16, y=digits.target)
    assert init_and_fit("d.npz", "targets=y", overrides=["max_duration=10ep"])["metrics/eval/Accuracy"] > 0.9


def test_init_replaces_no_file_and_names_what_is_missing():
    write_table()
    assert "small.yaml: exists already" in trainctl("init", "t.csv", "-o", "small.yaml", code=2).err
    assert "did you mean kind?" in trainctl("init", "t.csv", "--target", "knid", code=2).err
    assert "absent.csv" in trainctl("init", "absent.csv", code=3).err
