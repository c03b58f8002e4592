"""`sweep` and `runs`."""

import csv
import json
import math
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support import assert_same_run, finish, fit, has_logged, records, start, trainctl, wait_until, write_files

ACCURACY = "metrics/eval/Accuracy"
GRID = ["--grid", "lr=0.001,0.01,0.1", "--grid", "hidden=[8],[16,8]"]


def sweep(*arguments, folder="runs", code=0):
    return json.loads(
        trainctl("sweep", "small.yaml", f"output_dir={folder}", "--format", "json", *arguments, code=code).out
    )


def commands(*arguments):
    return trainctl("sweep", "small.yaml", "output_dir=runs", "--print-commands", *arguments).out.splitlines()


def test_a_grid_runs_every_point_and_ranks_them():
    rows = sweep(*GRID, "-j", "2")
    assert {(row["optimizer.lr"], row["model.hidden"]) for row in rows} == {
        (lr, hidden) for lr in (0.001, 0.01, 0.1) for hidden in ("[8]", "[16, 8]")
    }
    assert [row["rank"] for row in rows] == [1, 2, 3, 4, 5, 6]
    assert [row[ACCURACY] for row in rows] == sorted((row[ACCURACY] for row in rows), reverse=True)
    fit(f"lr={rows[0]['optimizer.lr']}", f"hidden={rows[0]['model.hidden']}")
    assert_same_run("a", f"runs/{rows[0]['run']}")

    again = trainctl("sweep", "small.yaml", "output_dir=runs", *GRID, "--metric", "CrossEntropy", "--format=json")
    assert "6 done before" in again.err
    losses = [row["metrics/eval/CrossEntropy"] for row in json.loads(again.out)]
    assert losses == sorted(losses)


def test_a_changed_recipe_is_not_taken_for_a_finished_run():
    [first] = sweep("--grid", "lr=0.01")
    [decayed] = sweep("--grid", "lr=0.01", "weight_decay=1")
    assert decayed["run"] != first["run"]
    [longer] = sweep("--grid", "lr=0.01", "max_duration=4ep")
    assert (longer["run"], longer["epoch"]) == (first["run"], 4)
    assert (
        "a longer max_duration" in trainctl("sweep", "small.yaml", "output_dir=runs", "--grid", "lr=0.01", code=2).err
    )

    named = ["sweep", "small.yaml", "--grid", "lr=0.01", "run_name=x{lr}"]
    trainctl(*named)
    assert "other settings" in trainctl(*named, "dropout=0.9", code=2).err


def test_a_wider_halving_sweep_ranks_as_it_does_in_a_fresh_folder():
    sweep("--grid", "lr=0.001,0.003", "--halving", "2")
    wider = ["--grid", "lr=0.001,0.003,0.01,0.02", "--halving", "2"]
    assert sweep(*wider) == sweep(*wider, folder="fresh")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "lr=0.1,-1,fast"], '"fast" is not a finite number'),
        (["--grid", "lr=0.1,,1"], "a value is empty"),
        (["--grid", "lr=0.1,0.2", "run_name=s{seed}"], "two points are both called s1"),
        (["--random", "lr=loguniform(0,1)", "--samples", "2"], "raise the low end"),
        (["--random", "lr=normal(0,1)", "--samples", "2"], "not a distribution"),
        (["--grid", "lr=1", "--metric", "F1"], "F1 is not measured"),
        (["--grid", "lr=1,2", "--halving", "2", "save_folder=None"], "turn saving on"),
        (["--grid", "lr=1,2", "save_folder=shared"], "write over each other's checkpoints"),
        (["--grid", "lr=1,2", "save_best_metric=Acuracy"], "Acuracy is not measured"),
        ([], "nothing varies"),
    ],
)
def test_no_run_starts_unless_every_point_is_valid(arguments, message):
    assert message in trainctl("sweep", "small.yaml", *arguments, code=2).err
    assert os.listdir() == ["small.yaml"]


def test_one_bad_run_does_not_stop_the_rest():
    write_files(good="seed: 5", wild="optimizer: {sgd: {lr: 1.0e+30}}", lost="load_path: absent")
    assert [row["status"] for row in sweep("--recipes", "wild.yaml,good.yaml")] == ["finished", "diverged"]
    assert [row["status"] for row in sweep("--recipes", "lost.yaml,good.yaml", code=3)] == ["finished", "failed"]


def test_random_search_is_seeded_and_follows_its_distributions():
    space = [
        "--random",
        "lr=loguniform(1e-4,1)",
        "--random",
        "dropout=uniform(0.2,0.4)",
        "--random",
        "grad_accum=int(1,3)",
        "--random",
        "hidden=choice([4],[8,8])",
    ]
    lines = commands(*space, "--samples", "300")
    assert commands(*space, "--samples", "5") == lines[:5]
    assert commands(*space, "--samples", "5", "--sweep-seed", "1") != lines[:5]
    points = [dict(word.strip("'-").split("=") for word in line.split() if "=" in word) for line in lines]
    decades = Counter(math.floor(math.log10(float(point["lr"]))) for point in points)
    assert set(decades) == {-4, -3, -2, -1}
    assert all(45 <= count <= 105 for count in decades.values())  # Four standard deviations around 75.
    assert all(0.2 <= float(point["dropout"]) <= 0.4 for point in points)
    assert {point["grad_accum"] for point in points} == {"1", "2", "3"}
    assert {point["hidden"] for point in points} == {"[4]", "[8,8]"}


def test_printed_commands_do_the_sweeps_work_and_keep_text_as_text():
    grid = ["--grid", "datadir=$(touch x); it's,b"]
    for line in commands(*grid):
        subprocess.run(["sh", "-c", line], check=True, capture_output=True)
    assert not Path("x").exists()
    assert "2 done before" in trainctl("sweep", "small.yaml", "output_dir=runs", *grid).err


def test_halving_continues_the_best_on_the_full_runs_schedule():
    arguments = [
        "--grid",
        "lr=0.0001,0.001,0.003,0.03",
        "--halving",
        "2",
        "max_duration=4ep",
        "schedulers=linear_decay",
    ]
    rows = sweep(*arguments)
    assert [(row["status"], row["epoch"]) for row in rows] == [
        ("finished", 4),
        ("pruned", 2),
        ("pruned", 1),
        ("pruned", 1),
    ]
    after_one_epoch = [records(f"runs/{row['run']}", ACCURACY)[0][ACCURACY] for row in rows]
    assert min(after_one_epoch[:2]) >= max(after_one_epoch[2:])
    fit(f"lr={rows[0]['optimizer.lr']}", *arguments[-2:])
    assert_same_run("a", f"runs/{rows[0]['run']}")
    assert sweep(*arguments) == rows


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        (lambda run: os.killpg(run.pid, signal.SIGKILL), -9),
        (subprocess.Popen.kill, -9),
        (subprocess.Popen.terminate, 75),
    ],
    ids=["all killed", "sweep killed", "terminated"],
)
def test_a_sweep_stopped_halfway_and_run_again_gives_the_same_table(stop, code):
    arguments = [*GRID, "-j", "2", "max_duration=40ep", "seed=None", "--halving", "3"]
    run = start("sweep", "small.yaml", "output_dir=runs", *arguments, start_new_session=True)
    wait_until(lambda: len(list(Path().glob("runs/*/metrics.jsonl"))) >= 3)
    stop(run)
    finish(run, code)
    assert sweep(*arguments) == sweep(*arguments, folder="unbroken")


def test_runs_lists_status_differences_and_metrics_in_any_order():
    fit("output_dir=runs", "run_name==SUM(A1)", "lr=0.1")
    fit("output_dir=runs", "run_name=group/b", "optimizer={sgd: {lr: 1e30}}", code=4)
    live = start(
        "fit",
        "small.yaml",
        "output_dir=runs",
        "run_name=c",
        "max_duration=1000000ep",
        "progress_bar=false",
        "log_to_console=false",
    )
    try:
        wait_until(has_logged("runs/c"))
        rows = json.loads(trainctl("runs", "runs", "--format", "json", "--sort", "lr", "-r").out)
    finally:
        live.kill()
        live.wait()
    assert [(row["run"], row["status"], row["optimizer"]) for row in rows] == [
        ("group/b", "diverged", "sgd"),
        ("=SUM(A1)", "finished", "adamw"),
        ("c", "running", "adamw"),
    ]
    assert "seed" not in rows[0]
    assert rows[1][ACCURACY] == records("runs/=SUM(A1)")[-1][ACCURACY]

    Path("runs/group/b/result.json").write_text("{")
    table = list(csv.DictReader(trainctl("runs", "runs", "--format", "csv").out.splitlines()))
    assert [(row["run"], row["status"]) for row in table] == [
        ("'=SUM(A1)", "finished"),
        ("c", "killed"),
        ("group/b", "unreadable"),
    ]
    assert "not a column" in trainctl("runs", "runs", "--sort", "x", code=2).err


def test_halving_refuses_to_start_in_mid_run():
    arguments = "sweep", "small.yaml", "--grid", "lr=1,2", "--halving", "2", "load_path=model"
    assert "add load_weights_only=true" in trainctl(*arguments, code=2).err
