"""No score comes unannounced from samples that a checkpoint was trained on."""

import pytest
import yaml

from support import LATEST, fit, metadata, trainctl
from tables import make_rows, table, write_table

SPLIT = f"train_dataset={table()}", "val_dataset=None", "val_fraction=0.25", "train_batch_size=8"
LOADED = "run_name=b", f"load_path={LATEST}", "load_weights_only=true"
WARNING = "holds out other samples"


@pytest.fixture(autouse=True)
def first_run(workplace):
    write_table()
    fit(*SPLIT, "--pause-at=1ep", code=75)


def test_the_same_split_passes_in_silence():
    assert WARNING not in trainctl("eval", LATEST).err + fit(*SPLIT, "--resume").err + fit(*SPLIT, *LOADED).err


def test_a_recipe_without_a_seed_takes_the_checkpoints():
    assert WARNING not in fit(*SPLIT, *LOADED, "seed=None").err
    assert yaml.safe_load(metadata("b/checkpoints/latest-rank0")["recipe"])["seed"] == 1


@pytest.mark.parametrize("change", ["seed=2", "val_fraction=0.5"])
def test_another_split_is_warned_of(change):
    others = [setting for setting in SPLIT if setting.split("=")[0] != change.split("=")[0]]
    assert WARNING in fit(*others, *LOADED, change).err


def test_eval_warns_of_another_seed():
    assert WARNING in trainctl("eval", LATEST, "seed=2").err


def test_a_sorted_table_is_warned_of():
    write_table(sorted(make_rows(), key=lambda row: row[1]))
    assert WARNING in trainctl("eval", LATEST).err
    assert WARNING in fit(*SPLIT, "--resume").err


def test_other_data_is_not_warned_of():
    write_table(make_rows(120, seed=1))
    assert WARNING not in fit(*SPLIT, *LOADED, "seed=2").err
