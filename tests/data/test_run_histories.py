"""Going back, copying, renaming and repeating lose nothing that the user has not given up."""

import json
import shutil
from pathlib import Path

import pytest

from support import assert_same_run, column, fit, records, saved_names, tensors, trainctl

KEPT = "save_num_checkpoints_to_keep=-1", "save_best_metric=Accuracy"
STORE = "loggers={object_store: {object_store_hparams: {provider: local, container: store}}}"


@pytest.fixture(autouse=True)
def store(workplace):
    Path("store").mkdir()


def back_to(run, name="ep2-ba20-rank0"):
    return f"run_name={run}", f"load_path={run}/checkpoints/{name}", "save_overwrite=true"


def test_a_rollback_that_never_saved_is_not_resumed_from_nothing():
    fit(*KEPT)
    before = saved_names("a")
    fit(*KEPT, *back_to("a"), "lr=1e30", code=4)
    assert "give that load_path again" in fit("--resume", code=2).err
    assert saved_names("a") == before


def test_a_rollback_in_a_copy_keeps_the_log_and_the_best():
    fit(*KEPT)
    shutil.copytree("a", "b", symlinks=True)
    fit(*KEPT, *back_to("b"), "lr=3")
    assert column("b", "loss/train")[:20] == column("a", "loss/train")[:20]
    assert tensors("b/checkpoints/best-rank0") == tensors("a/checkpoints/best-rank0")


def test_a_checkpoint_of_a_replaced_run_does_not_get_the_other_runs_log():
    fit(*KEPT, "max_duration=2ep")
    fit("save_overwrite=true", "lr=0.123", "save_filename=other{epoch}")
    fit(*back_to("a"))
    assert [line["batch"] for line in records("a", "loss/train")] == list(range(21, 31))


def test_a_runs_own_recipe_does_not_overwrite():
    fit("save_overwrite=true")
    assert "holds a run already" in trainctl("fit", "a/recipe.yaml", code=2).err


def test_a_handwritten_recipe_in_the_runs_folder_is_kept():
    Path("a").mkdir()
    Path("a/recipe.yaml").write_text(text := "# Mine\ninherits: ../small.yaml\n")
    trainctl("fit", "a/recipe.yaml", "--resume")
    assert Path("a/recipe.original.yaml").read_text() == text


def test_a_killed_run_that_is_renamed_away_from_its_checkpoints_is_refused():
    fit("save_folder=ck/{run_name}", "--pause-at=1ep", code=75)
    Path("a/result.json").unlink()
    Path("a").rename("b")
    assert "give the run its old name back" in trainctl("fit", "b/recipe.yaml", "--resume", code=3).err
    assert len(column("b", "loss/train")) == 10


def test_the_stores_best_is_not_replaced_by_a_worse_one():
    fit(*KEPT, STORE)
    best = tensors("store/a/checkpoints/best-rank0")
    Path("a/checkpoints/best-rank0").unlink()
    fit(*KEPT, STORE, "--resume", "lr=3", "max_duration=4ep")
    assert tensors("store/a/checkpoints/best-rank0") == best


def test_a_resume_can_add_a_store_and_rename_its_checkpoints_at_once():
    fit("--pause-at=1ep", code=75)
    fit("--resume", "save_filename=ep{epoch}.tar.gz", STORE)
    assert Path("store/a/checkpoints/latest-rank0.symlink").exists()


def test_a_pause_does_not_stop_a_run_early():
    stopper = "callbacks={early_stopper: {monitor: Accuracy, patience: 3ba, min_delta: 1}}"
    whole = fit(stopper, "run_name=b").result
    fit(stopper, "--pause-at=15ba", code=75)
    assert fit(stopper, "--resume").result["batch"] == whole["batch"] == 20


def test_load_path_starts_the_stopper_afresh():
    stopper = "callbacks={early_stopper: {monitor: Accuracy, patience: 1ep, min_delta: 1}}"
    assert fit(stopper, "max_duration=9ep").result["epoch"] == 2
    assert fit(stopper, "max_duration=9ep", "run_name=b", "load_path=a/checkpoints/latest-rank0").result["epoch"] == 4


def sweep(*arguments, **options):
    return trainctl("sweep", "small.yaml", "run_name=lr{lr}", "--grid", "lr=0.01", *arguments, **options)


def test_a_sweep_does_not_trade_whole_checkpoints_for_weights_or_mix_lengths():
    sweep()
    shutil.copytree("lr0.01", "before", symlinks=True)
    assert "whole checkpoints" in sweep("save_weights_only=true", code=2).err
    assert "another unit" in sweep("max_duration=20ba", code=2).err
    assert_same_run("lr0.01", "before")
    in_dur = "schedulers=linear_decay", "output_dir=other"
    sweep(*in_dur)
    assert "a schedule for a shorter max_duration" in sweep(*in_dur, "max_duration=4ep", code=2).err
    unnamed = "sweep", "small.yaml", *in_dur, "--grid=lr=0.01", "--format=json"
    trainctl(*unnamed)
    [longer] = json.loads(trainctl(*unnamed, "max_duration=4ep").out)
    fit(*in_dur, "max_duration=4ep")
    assert_same_run("other/a", f"other/{longer['run']}")


def test_a_sweep_that_cannot_resume_keeps_its_finished_runs():
    sweep("save_weights_only=true")
    assert "1 done before" in sweep("save_weights_only=true", "max_wall_time=0.001s").err
