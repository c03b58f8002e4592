"""A run never loses work."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from kill_test import kill_and_compare
from support import (
    assert_same_run,
    column,
    finish,
    fit,
    has_logged,
    metadata,
    records,
    saved_names,
    start,
    trainctl,
    wait_until,
)

ACCURACY = "metrics/eval/Accuracy"
ENDLESS = ["max_duration=1000000ep", "progress_bar=false", "log_to_console=false"]
KEEP_ALL = "save_num_checkpoints_to_keep=-1"


def damage(path):
    data = bytearray(Path(path).read_bytes())
    data[-5] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("model", ["mlp", "{resnet_cifar: {model_name: resnet_20}}"])
def test_a_run_resumed_from_any_checkpoint_equals_the_unbroken_one(model):
    options = [
        f"model={model}",
        "max_duration=2ep",
        "save_interval=5ba",
        "validate_every_n_batches=15",
        "--compute_training_metrics",
        "grad_accum=2",
        KEEP_ALL,
    ]
    fit(*options)
    names = ["ep0-ba5-rank0", "ep0-ba10-rank0", "ep1-ba15-rank0", "ep2-ba20-rank0"]
    for kept in (1, 2, 3):
        shutil.copytree("a", f"b{kept}", symlinks=True, ignore=shutil.ignore_patterns(*names[kept:]))
        assert names[kept - 1] in fit(*options, f"run_name=b{kept}", f"num_workers={kept - 1}", "--resume").err
        assert_same_run("a", f"b{kept}")


def test_resuming_is_exact_on_two_threads():
    options = ["model=mnist_classifier", "num_threads=2", "max_duration=1ep"]
    fit(*options)
    fit(*options, "run_name=b", "--pause-at", "4ba", "validate_every_n_epochs=0", code=75)
    fit(*options, "run_name=b", "--resume")
    assert_same_run("a", "b")


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path):
    report = kill_and_compare(tmp_path, kills=15, seed=1)
    assert report.kills >= 5
    assert report.is_identical


def test_one_command_starts_continues_and_reports():
    command = ["run_name=None", "seed=None", "--resume"]
    first = fit(*command, "max_duration=1ep").result
    assert first["run_name"].startswith("small-")
    second = fit(*command)
    assert second.result["run_name"] == first["run_name"]
    assert "changed: max_duration: 1ep -> 3ep" in second.err
    log = records(first["run_dir"])
    third = fit(*command, "num_threads=1", "num_workers=0", "progress_bar=false")
    assert "already finished" in third.err
    assert third.result == second.result
    assert records(first["run_dir"]) == log
    assert fit(*command, "lr=0.5").result["run_name"] != first["run_name"]


def test_a_longer_run_says_what_happens_to_the_schedule():
    fit("schedulers=linear_decay", "max_duration=1ep")
    assert "rate moves from 0 to 0.005" in fit("schedulers=linear_decay", "max_duration=2ep", "--resume").err


def test_the_recipe_wins_on_resume():
    fit("max_duration=1ep", "schedulers=None")
    assert "changed: optimizer.adamw.lr: 0.01 -> 0.002" in fit("--resume", "schedulers=None", "lr=0.002").err
    assert [line["lr"] for line in records("a", "lr")] == [0.01] * 10 + [0.002] * 20


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("hidden=8", "model.mlp.hidden"),
        ("seed=2", "seed"),
        ("optimizer=adam", "optimizer"),
        ("amsgrad=true", "max_exp_avg_sq"),
        ("train_batch_size=8", "train_batch_size"),
        ("save_folder=elsewhere", "save_folder"),
    ],
)
def test_a_change_that_cannot_be_applied_is_refused_by_name_and_touches_nothing(change, name):
    fit("max_duration=1ep")
    before = {path: path.read_bytes() for path in Path("a").rglob("*") if path.is_file()}
    assert name in fit("--resume", change, code=2).result["error"]
    assert {path: path.read_bytes() for path in Path("a").rglob("*") if path.is_file()} == before


def test_a_moved_folder_resumes_where_it_is():
    fit()
    fit("run_name=b", "max_duration=1ep")
    os.renames("b", "elsewhere/renamed")
    result = trainctl("fit", "elsewhere/renamed/recipe.yaml", "--resume", "max_duration=3ep").result
    assert result["run_dir"] == "elsewhere/renamed"
    assert not Path("b").exists()
    assert_same_run("a", "elsewhere/renamed")


def test_the_runs_own_checkpoint_beats_load_path():
    fit("max_duration=1ep")
    assert fit("--resume", "load_path=absent").result["batch"] == 30


def test_a_used_folder_is_refused_with_both_ways_out():
    fit()
    error = fit(code=2).result["error"]
    assert "--resume" in error
    assert "save_overwrite" in error
    fit("run_name=b", "save_folder=a/checkpoints", code=2)
    assert "belongs to the run a" in fit("run_name=b", "save_folder=a/checkpoints", "--resume", code=3).err


def test_after_save_overwrite_a_resume_continues_the_new_run_and_deletes_no_other_file():
    fit("lr=0.5")
    Path("a/checkpoints/notes.txt").write_text("mine")
    fit("--save_overwrite", "max_duration=5ba")
    fit("--resume", "max_duration=2ep")
    assert saved_names("a") == ["best-rank0", *(f"ep{n}-ba{n}0-rank0" for n in (1, 2, 3)), "latest-rank0", "notes.txt"]
    assert [line["batch"] for line in records("a", "lr")] == list(range(1, 21))


def test_a_run_that_replaces_another_and_dies_unsaved_does_not_resume_the_old_one():
    fit()
    fit("--save_overwrite", "lr=1e30", "max_duration=1ep", "optimizer=sgd", code=4)
    assert "starts from the beginning" in fit("--resume", "lr=0.001").err
    fit("run_name=b", "lr=0.001")
    assert_same_run("a", "b")


def test_a_renamed_folder_resumes_though_its_checkpoints_have_the_old_name():
    fit("save_filename={run_name}-{batch}", "max_duration=1ep")
    os.rename("a", "b")
    assert "resuming from b/checkpoints/a-10" in trainctl("fit", "b/recipe.yaml", "--resume", "max_duration=2ep").err
    assert saved_names("b") == ["a-10", "b-20", "best-rank0", "latest-rank0"]


def test_a_copied_folder_does_not_write_over_the_originals_checkpoints(tmp_path):
    fit(f"save_folder={tmp_path}/scratch", "max_duration=1ep")
    shutil.copytree("a", "copy/a")
    resume = ["fit", "copy/a/recipe.yaml", "--resume", "max_duration=2ep"]
    assert "is a copy of" in trainctl(*resume, code=2).err
    shutil.rmtree("a")
    trainctl(*resume)


def test_a_default_does_not_delete_checkpoints_that_the_run_was_told_to_keep():
    fit(KEEP_ALL, "max_duration=2ep")
    fit("--resume")
    assert len(saved_names("a")) == 5


def test_a_worse_model_never_replaces_the_best():
    best = Path(fit("save_best_metric=Accuracy").result["best_checkpoint"])
    before = best.read_bytes()
    fit("--resume", "max_duration=4ep", "save_best_filename=None", "lr=5")
    fit("--resume", "max_duration=5ep", "save_best_metric=Accuracy", "lr=5")
    fit(f"load_path={best}", "--save_overwrite", "max_duration=5ep", "save_best_metric=Accuracy", "lr=5")
    assert best.read_bytes() == before


def test_the_best_of_a_replaced_run_is_not_taken_for_the_new_runs():
    fit("save_best_metric=Accuracy")
    slow = ["save_best_metric=Accuracy", "lr=0.0001"]
    fit(*slow, "--save_overwrite", "max_wall_time=0.000001s", code=75)
    best = fit(*slow, "--resume").result["best_checkpoint"]
    assert json.loads(metadata(best)["state"])["metrics"][ACCURACY] == max(column("a", ACCURACY))


def test_a_run_without_a_best_of_its_own_names_none():
    fit("save_best_metric=Accuracy")
    wild = "optimizer={sgd: {lr: 1e30}}"
    assert "best_checkpoint" not in fit("save_best_metric=Accuracy", "--save_overwrite", wild, code=4).result
    fit("--save_overwrite", "save_best_filename=None")
    again = fit("save_best_metric=Accuracy", "--resume")
    assert "best_checkpoint" not in again.result
    assert "the run finished without it" in again.err


def test_keep_n_counts_across_resumes():
    fit("save_num_checkpoints_to_keep=2", "max_duration=2ep")
    fit("save_num_checkpoints_to_keep=2", "--resume")
    assert saved_names("a") == ["best-rank0", "ep2-ba20-rank0", "ep3-ba30-rank0", "latest-rank0"]


@pytest.mark.parametrize("harm", [damage, lambda path: os.truncate(path, 100)])
def test_a_corrupt_newest_checkpoint_falls_back_with_a_warning(harm):
    fit(KEEP_ALL, "run_name=b")
    fit(KEEP_ALL, "max_duration=2ep")
    harm("a/checkpoints/ep2-ba20-rank0")
    assert "warning: passing over a/checkpoints/ep2-ba20-rank0" in fit(KEEP_ALL, "--resume").err
    assert_same_run("a", "b")


@pytest.mark.parametrize("harm", [damage, os.remove])
def test_without_a_good_checkpoint_a_run_never_silently_restarts(harm):
    fit("max_duration=2ep")
    for name in ("ep1-ba10-rank0", "ep2-ba20-rank0"):
        harm(f"a/checkpoints/{name}")
    fit("--resume", code=3)
    assert len(records("a", "lr")) == 20


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_and_prints_a_command_that_continues(name):
    run = start("fit", "small.yaml", *ENDLESS, "run_name=None", "output_dir=my runs")
    wait_until(lambda: any(has_logged(folder)() for folder in Path("my runs").glob("*")))
    run.send_signal(getattr(signal, name))
    ran = finish(run, 75)
    result = ran.result
    assert result["status"] == "interrupted"
    assert json.loads(metadata(result["checkpoint"])["clock"])["batch"] == result["batch"]

    length = f"max_duration={result['epoch'] + 2}ep"
    subprocess.run([*shlex.split(ran.err.splitlines()[-1]), length], check=True, capture_output=True)
    fit(length)
    assert_same_run("a", result["run_dir"])


def test_a_long_evaluation_is_interrupted_and_done_again():
    huge = "val_dataset={synthetic: {shape: [1, 8, 8], num_samples: 20000000}}"
    run = start("fit", "small.yaml", huge, "eval_batch_size=1")
    wait_until(has_logged("a"))
    run.terminate()
    assert finish(run, 75).result["batch"] == 10
    assert records("a", ACCURACY) == []
    fit("--resume")
    fit("run_name=b")
    assert_same_run("a", "b")


def test_a_second_ctrl_c_stops_at_once():
    os.mkfifo("never")  # Reading it blocks, so the first signal cannot take effect.
    run = start("fit", "small.yaml", "load_path=never")
    with open("never", "w"):
        run.send_signal(signal.SIGINT)
        time.sleep(0.5)
        assert run.poll() is None
        run.send_signal(signal.SIGINT)
        finish(run, -signal.SIGINT)


def test_max_wall_time_always_lets_a_run_make_progress():
    options = ["max_duration=3ba", "validate_every_n_batches=2"]
    fit(*options, "run_name=b")
    codes = []
    while 0 not in codes:
        codes.append(start("fit", "small.yaml", *options, "--resume", "max_wall_time=0.000001s").wait())
        assert len(codes) < 10
    assert set(codes[:-1]) == {75}
    assert_same_run("a", "b")


def test_a_live_run_locks_its_folder_and_a_dead_one_does_not():
    run = start("fit", "small.yaml", *ENDLESS)
    try:
        wait_until(has_logged("a"))
        assert "a live run" in fit("--resume", code=2).err
        assert "a live run" in fit("--save_overwrite", code=2).err
    finally:
        run.kill()
        run.wait()
    fit("--resume")


STOPPER = [
    "callbacks={early_stopper: {monitor: Accuracy, patience: 3ep}}",
    "save_best_metric=Accuracy",
    "max_duration=200ep",
    "lr=0.1",
]


def test_early_stopping_and_the_best_checkpoint_follow_the_metric():
    result = fit(*STOPPER).result
    evaluations = records("a", ACCURACY)
    best = max(evaluations, key=lambda line: line[ACCURACY])
    assert result["status"] == "stopped_early"
    assert result["epoch"] == best["epoch"] + 3
    evaluated = trainctl("eval", result["best_checkpoint"]).result
    assert (evaluated["batch"], evaluated["metrics"][ACCURACY]) == (best["batch"], best[ACCURACY])
    assert fit(*STOPPER, "--resume", "callbacks+=speed_monitor").result == result
    assert fit(*STOPPER, "--resume", "patience=20ep").result["epoch"] > result["epoch"]


def test_early_stopping_and_the_best_checkpoint_survive_a_resume():
    unbroken = fit(*STOPPER).result
    fit(*STOPPER, "run_name=b", f"--pause-at={unbroken['epoch'] - 1}ep", code=75)
    resumed = fit(*STOPPER, "run_name=b", "--resume").result
    assert_same_run("a", "b")
    assert metadata(resumed["best_checkpoint"])["clock"] == metadata(unbroken["best_checkpoint"])["clock"]
