"""A run knows its data by content, and says when that has changed."""

import gzip
import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coin_flips import KINDS, TABLE, flips
from ranks import free_port
from support import LATEST, assert_same_run, finish, fit, has_logged, metadata, start, trainctl, wait_until

SPLIT = "val_fraction=0.25", "train_batch_size=8"
ON_TABLE = *TABLE.arguments(), *SPLIT
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def move(path, destination):
    (shutil.copytree if Path(path).is_dir() else shutil.copy)(path, destination)
    (shutil.rmtree if Path(path).is_dir() else os.remove)(path)
    os.utime(destination, (1, 1))


@every_kind
def test_moved_and_gzipped_data_is_the_same_data(kind):
    kind.write(flips(40))
    common = [*SPLIT, "max_duration=4ba"]
    fit(*kind.arguments(), *common, "run_name=b")
    fit(*kind.arguments(), *common, "--pause-at=2ba", "validate_every_n_epochs=0", code=75)
    move(kind.path, path := f"moved-{kind.path}")
    if kind.key in ("table", "text"):
        Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes()))
        path += ".gz"
    fit(*kind.arguments(path=path), *common, "--resume")
    assert_same_run("a", "b")
    assert metadata(LATEST)["data"] == metadata("b/checkpoints/latest-rank0")["data"]


@every_kind
@pytest.mark.parametrize("change", ["label", "input"])
def test_one_changed_sample_stops_the_resume_of_a_finished_run(kind, change):
    kind.write(samples := flips(40))
    arguments = [*kind.arguments(), *SPLIT, "max_duration=2ba", "--resume"]
    fit(*arguments)
    samples[7] = replace(samples[7], **{"label": 1 - samples[7].label} if change == "label" else {"version": 1})
    kind.write(samples)
    assert "train_dataset: has changed" in fit(*arguments, code=3).err


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (flips(105), "25 samples are new"),
        (flips(79, 1), "1 sample is gone"),
        ([replace(flips(1)[0], version=1), *flips(79, 1)], "1 sample is changed"),
        (flips(80)[::-1], "in another order"),
        ([replace(sample, label=1 - sample.label) for sample in flips(80)], "targets"),
    ],
    ids=["new", "gone", "changed", "order", "targets"],
)
def test_the_message_says_what_changed_and_the_key_goes_on_once(samples, message):
    TABLE.write(flips(80))
    fit(*ON_TABLE, "--pause-at=1ep", code=75)
    TABLE.write(samples)
    assert message in fit(*ON_TABLE, "--resume", code=3).err
    assert fit(*ON_TABLE, "--resume", "accept_changed_data=true").result["epoch"] == 3
    assert "already finished" in trainctl("fit", "a/recipe.yaml", "--resume").err
    TABLE.write(flips(80))
    trainctl("fit", "a/recipe.yaml", "--resume", code=3)
    assert "no step is left" in trainctl("fit", "a/recipe.yaml", "--resume", "accept_changed_data=true", code=2).err


def test_load_path_trains_on_other_data_for_the_whole_duration():
    TABLE.write(flips(80))
    fit(*ON_TABLE)
    assert "no step is left" in fit(*ON_TABLE, "run_name=b", f"load_path={LATEST}", code=2).err
    TABLE.write(flips(160, 1000))
    assert fit(*ON_TABLE, "run_name=b", f"load_path={LATEST}").result["sample"] == 3 * 120
    fit(*ON_TABLE, "run_name=c", f"load_path={LATEST}", "load_weights_only=true")
    assert_same_run("b", "c")
    continued = fit(*ON_TABLE, "run_name=d", f"load_path={LATEST}", "accept_changed_data=true", "max_duration=4ep")
    assert continued.result["sample"] == 3 * 60 + 120


def write_validation(samples):
    TABLE.write(samples)
    Path("d.csv").rename("v.csv")
    TABLE.write(flips(80))


def test_other_validation_data_voids_the_best_score_and_the_patience():
    write_validation(flips(40, 100))
    arguments = [
        *[argument for argument in TABLE.arguments() if not argument.startswith("val_")],
        "val_dataset={table: {path: v.csv}}",
        "callbacks={early_stopper: {monitor: CrossEntropy, patience: 2ep, min_delta: 9}}",
        *("train_batch_size=8", "max_duration=20ep", "--resume"),
    ]
    first = fit(*arguments).result
    assert (first["status"], first["epoch"]) == ("stopped_early", 3)
    write_validation(flips(40, 100)[::-1])
    assert fit(*arguments).result == first

    write_validation(flips(50, 200))
    second = fit(*arguments).result
    assert second["epoch"] == 6 and second["best_metrics"]["metrics/eval/samples"] == 50
    loss = "metrics/eval/CrossEntropy"
    assert trainctl("eval", "a").result["metrics"][loss] == second["best_metrics"][loss]
    [earlier] = Path("a/checkpoints").glob("ba*-best-rank0")
    assert json.loads(metadata(earlier)["state"])["metrics"][loss] == first["best_metrics"][loss]


def sweep(*arguments, **options):
    return json.loads(trainctl("sweep", "small.yaml", *ON_TABLE, "--format=json", *arguments, **options).out)


@pytest.mark.parametrize("saving", [[], ["save_folder=None"]])
def test_a_sweep_makes_new_runs_for_changed_data(saving):
    TABLE.write(flips(80))
    [old] = sweep(*saving, "--grid=lr=0.01")
    TABLE.write(flips(160, 1000))
    rows = sweep(*saving, "--grid=lr=0.01,0.1")
    assert [row["batch"] for row in rows] == [45, 45] and old["run"] not in [row["run"] for row in rows]
    assert "2 done before" in trainctl("sweep", "small.yaml", *ON_TABLE, *saving, "--grid=lr=0.01,0.1").err
    listed = {row["run"]: row["data"] for row in json.loads(trainctl("runs", ".", "--format=json").out)}
    assert listed[rows[0]["run"]] == listed[rows[1]["run"]] != listed[old["run"]]


def test_a_sweep_makes_new_runs_when_its_load_path_has_moved_on():
    TABLE.write(flips(80))
    fit(*ON_TABLE, "run_name=base", "save_best_filename=None", "--pause-at=1ep", code=75)
    tuning = "--grid=lr=0.01", "load_path=base", "load_weights_only=true"
    [first] = sweep(*tuning)
    assert sweep(*tuning) == [first]
    trainctl("fit", "base/recipe.yaml", "--resume")
    assert sweep(*tuning)[0]["run"] != first["run"]


def test_a_sweep_ranks_each_data_set_apart():
    write_validation(flips(80, 100))
    grid = "--grid=train_dataset.path=d.csv,v.csv", "--grid=lr=0.01,0.1"
    assert [row["rank"] for row in sweep(*grid)] == [1, 2, 1, 2]
    assert "different data" in trainctl("sweep", "small.yaml", *ON_TABLE, *grid, "--halving=2", code=2).err


def test_ranks_with_other_text_of_the_same_size_do_not_start():
    kind, port = KINDS["running_text"], free_port()
    nodes = []
    for number in (0, 1):
        kind.write(flips(40, 40 * number))
        Path(kind.path).rename(f"{number}.txt")
        meeting = ["--world_size=2", f"--node_rank={number}", "--master_addr=127.0.0.1", f"--master_port={port}"]
        nodes.append(start("fit", "small.yaml", *kind.arguments(path=f"{number}.txt"), *SPLIT, *meeting))
    assert all("differ from rank 0's" in finish(node, 3).err for node in nodes)


@pytest.mark.parametrize("change", ["cut short", "written over"])
def test_an_array_file_that_changes_in_mid_run_gives_exit_3(change):
    Path("d").mkdir()
    np.save("d/inputs.npy", np.random.default_rng(0).normal(size=(4000, 16)).astype(np.float32))
    np.save("d/targets.npy", np.arange(4000) % 2)
    run = start("fit", "small.yaml", "train_dataset={tensors: {path: d}}", "val_dataset=None", "max_duration=99999ep")
    wait_until(has_logged("a"))
    run.send_signal(signal.SIGSTOP)
    with Path("d/inputs.npy").open("wb" if change == "cut short" else "r+b") as file:
        file.seek(128 if change == "written over" else 0)
        file.write(bytes(64))
    run.send_signal(signal.SIGCONT)
    assert "inputs.npy" in finish(run, 3).result["error"]


def test_the_token_cache_is_private_checked_and_forgets_deleted_text():
    kind = KINDS["running_text"]
    kind.write(flips(400))
    arguments = [*SPLIT, "max_duration=3ba"]
    fit(*kind.arguments(), *arguments)
    [cached] = Path("cache/trainctl/tokens").glob("*.tokens")
    assert cached.stat().st_mode & 0o77 == cached.parent.stat().st_mode & 0o77 == 0
    with cached.open("r+b") as file:
        file.write(bytes(30_000))
    fit(*kind.arguments(), *arguments, "run_name=b")
    assert_same_run("a", "b")
    Path(kind.path).rename("other.txt")
    fit(*kind.arguments(path="other.txt"), *arguments, "run_name=c")
    assert not cached.exists()
