"""What was scored is what ships, and no default loses work."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from coin_flips import KINDS, TABLE, flips
from language import pretrained, tiny
from ranks import ENDLESS, ZERO_1
from support import (
    LATEST,
    column,
    finish,
    fit,
    has_logged,
    metadata,
    records,
    resolved,
    saved_names,
    start,
    tensors,
    trainctl,
    wait_until,
)

BEST = "a/checkpoints/best-rank0"
LOSS = "metrics/eval/CrossEntropy"
# Coin flips are learnt by heart, so the held-out loss is lowest early on.
OVERFITS = *TABLE.arguments(), "hidden=[64]", "val_fraction=0.25", "train_batch_size=8", "max_duration=8ep"


@pytest.fixture(autouse=True)
def coin_flips(workplace):
    TABLE.write(flips(160))


def test_a_run_keeps_its_best_and_its_folder_means_that():
    result = fit(*OVERFITS, "callbacks={early_stopper: {monitor: CrossEntropy, patience: 99ep}}").result
    assert (result["best_metric"], result["best_mode"], result["best_checkpoint"]) == (LOSS, "min", BEST)
    assert result["best_metrics"][LOSS] == min(column("a", LOSS)) < result["metrics"][LOSS]
    shutil.move("a", "moved")
    for name in ("moved", "moved/", "moved/checkpoints"):
        assert trainctl("eval", name).result["metrics"][LOSS] == result["best_metrics"][LOSS]
    best = "moved/checkpoints/best-rank0"
    assert trainctl("predict", "moved", "d.csv").out == trainctl("predict", best, "d.csv").out
    assert trainctl("inspect", "moved").out == trainctl("inspect", best).out
    loaded = fit(*OVERFITS, "load_path=moved", "load_weights_only=true", "lr=0").result
    assert loaded["metrics"][LOSS] == result["best_metrics"][LOSS]


def test_without_a_stopper_the_first_metric_decides_and_without_a_best_the_folder_means_the_latest():
    assert fit(*OVERFITS).result["best_metrics"]["metrics/eval/Accuracy"] == max(column("a", "metrics/eval/Accuracy"))
    result = fit(*OVERFITS, "run_name=b", "save_best_filename=None").result
    assert "best_metrics" not in result and trainctl("eval", "b").result["checkpoint"] == result["checkpoint"]


def test_a_best_that_was_moved_away_is_not_replaced_by_a_worse_one():
    best = fit(*OVERFITS, "save_best_metric=CrossEntropy", "--pause-at=6ep", code=75).result["best_metrics"]
    Path(BEST).rename("deployed")
    result = fit(*OVERFITS, "save_best_metric=CrossEntropy", "--resume").result
    assert result["best_metrics"] == best and "best_checkpoint" not in result
    assert "best checkpoint is gone" in trainctl("eval", "a", code=3).err


def test_under_a_new_metric_the_resumed_checkpoint_may_be_the_best():
    paused = fit(*OVERFITS, "save_best_metric=CrossEntropy", "--pause-at=6ep", code=75).result["metrics"][LOSS]
    highest = "save_best_metric=CrossEntropy", "save_best_mode=max", "max_wall_time=0.000001s"
    assert fit(*OVERFITS, *highest, "--resume", code=75).result["best_metrics"][LOSS] == paused


def test_a_folder_never_stands_for_another_runs_weights():
    fit("save_folder=shared")
    fit("save_folder=shared", "run_name=b", "save_overwrite=true")
    assert "belongs to the run b" in trainctl("eval", "a", code=3).err
    assert "is no earlier result of eval" in trainctl("eval", "b", "-o", "a/result.json", code=2).err


def test_a_replaced_runs_best_does_not_stay():
    fit()
    fit("save_overwrite=true", "val_dataset=None", "max_duration=1ep")
    assert not Path(BEST).exists()


def test_sweeps_and_runs_rank_by_the_best_value_of_the_recipes_metric():
    grid = "save_best_metric=CrossEntropy", "--grid=lr=0.0001,0.001,0.01", "--format=json"
    rows = json.loads(trainctl("sweep", "small.yaml", *OVERFITS, *grid).out)
    assert [row[LOSS] for row in rows] == sorted(min(column(row["run"], LOSS)) for row in rows)
    assert any(row[LOSS] < column(row["run"], LOSS)[-1] for row in rows)
    listed = json.loads(trainctl("runs", ".", "--format=json").out)
    assert [(row["run"], row[LOSS]) for row in listed] == [(row["run"], row[LOSS]) for row in rows]


def test_export_and_load_weights_only_take_the_average_that_was_evaluated():
    evaluated = fit("algorithms=ema").result["metrics"][LOSS]
    trainctl("export", LATEST, "-o", "out")
    trainctl("export", LATEST, "-o", "last", "--no-average")
    for number, path in enumerate([LATEST, "out/model.safetensors", "last/model.safetensors"]):
        loaded = fit(f"run_name=b{number}", f"load_path={path}", "load_weights_only=true", "lr=0", "max_duration=1ba")
        assert (loaded.result["metrics"][LOSS] == evaluated) == (number < 2)


def test_ema_does_not_hold_a_short_run_back():
    plain = fit("run_name=b").result["metrics"][LOSS]
    assert fit("algorithms=ema").result["metrics"][LOSS] < 1.3 * plain
    assert fit("run_name=c", "algorithms={ema: {warmup: false}}").result["metrics"][LOSS] > 1.4 * plain


def test_two_checkpoints_are_kept_and_equal_files_are_stored_once():
    fit("save_best_metric=CrossEntropy")
    assert saved_names("a") == ["best-rank0", "ep2-ba20-rank0", "ep3-ba30-rank0", "latest-rank0"]
    assert Path(BEST).samefile(LATEST)


@pytest.mark.parametrize("layout", [[], ["-n", 2, ZERO_1]], ids=["alone", "sharded"])
def test_a_long_epoch_is_saved_on_the_way(layout):
    assert resolved("small.yaml")["save_max_gap"] == "3m"
    assert resolved("small.yaml", "save_interval=5ep")["save_max_gap"] is None
    endless = "train_dataset={synthetic: {num_samples: 100000000, shape: [4], num_classes: 2}}"
    arguments = [endless, "val_dataset=None", "train_batch_size=2", "save_max_gap=0.01s", *layout]
    run = start("fit", "small.yaml", *arguments, "save_num_checkpoints_to_keep=-1")
    seen = set()
    wait_until(lambda: seen.update(Path("a/checkpoints").glob("ep*-rank0")) or len(seen) >= 4)
    run.terminate()
    finish(run, 75)
    assert len(list(Path("a/checkpoints").glob("ep*-rank0"))) == 2


def test_a_resume_from_a_save_on_the_way_is_exact():
    long = "train_batch_size=1", "max_duration=20ep"
    fit(*long, "run_name=b")
    run = start("fit", "small.yaml", *long, "save_interval=99ep", "save_max_gap=0.01s")
    wait_until(Path(LATEST).exists)
    run.kill()
    run.communicate()
    assert "interim" in json.loads(metadata(LATEST)["state"])
    fit(*long, "--resume")
    assert records("a") == records("b") and tensors(LATEST) == tensors("b/checkpoints/latest-rank0")


def test_a_save_folder_has_one_live_writer():
    run = start("fit", "small.yaml", "save_folder=shared", *ENDLESS)
    wait_until(has_logged("a"))
    assert "a live run is saving" in fit("run_name=b", "save_folder=shared", "save_overwrite=true", code=2).err
    run.terminate()
    finish(run, 75)
    assert not Path("b").exists()
    names = "save_folder=shared", "save_filename={run_name}-{batch}", "--grid=lr=0.1,0.2"
    assert "one run at a time" in trainctl("sweep", "small.yaml", *names, "-j2", code=2).err


def stopped_in_mid_run(*arguments):
    run = start("fit", "small.yaml", *ENDLESS, *arguments)
    wait_until(has_logged("a"))
    run.send_signal(signal.SIGSTOP)
    return run


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("lost", ["a", "shared"])
def test_a_run_that_has_lost_a_folder_writes_nothing_into_the_new_one(lost):
    saving = ["save_folder=shared"] if lost == "shared" else []
    old = stopped_in_mid_run(*saving)
    shutil.rmtree(lost)
    fit(*saving, f"run_name={'b' if saving else 'a'}")
    before = contents(lost)
    old.send_signal(signal.SIGCONT)
    old.terminate()
    assert finish(old, 5).result["checkpoint"] is None
    assert contents(lost) == before


def test_a_save_folder_that_was_only_deleted_is_made_again():
    run = stopped_in_mid_run("validate_every_n_epochs=0")
    shutil.rmtree("a/checkpoints")
    run.send_signal(signal.SIGCONT)
    run.terminate()
    assert Path(finish(run, 75).result["checkpoint"]).exists()


def test_a_resume_clears_what_kills_left():
    sharded = "-n", 2, ZERO_1, "--resume"
    fit(*sharded, "save_num_checkpoints_to_keep=3")
    whole = set(saved_names("a")) - {"ep1-ba10-rank0", "ep1-ba10-rank1"}
    os.remove("a/checkpoints/ep1-ba10-rank0")
    for fragment in ("checkpoints/.ep4-ba40-rank1.0123abcd.part", "checkpoints/.best-rank0.0123abcd.part"):
        Path("a", fragment).write_text("half")
    fit(*sharded)
    assert set(saved_names("a")) == whole
    trainctl("inspect", "a")


@pytest.mark.parametrize(
    "command",
    [("predict", "a", "new.csv"), ("predict", "a", "new.csv", "--format=jsonl"), ("eval", "a"), ("report", "a")],
)
def test_an_output_replaces_only_its_like(command):
    fit(*OVERFITS, "train_subset_num_batches=1")
    shutil.copy("d.csv", "new.csv")
    name = "out.html" if command[0] == "report" else "out.txt"
    for _ in range(2):
        trainctl(*command, "-o", name)
    for text in (
        Path("d.csv").read_text(),
        "id,prediction,my_notes\n1,a,check\n",
        '{"x": 1, "y": 2, "prediction": 3}\n',
    ):
        Path(name).write_text(text)
        assert "is no earlier" in trainctl(*command, "-o", name, code=2).err
        assert Path(name).read_text() == text


@pytest.mark.parametrize("adapter", [[], ["--adapter"]])
def test_an_export_has_no_absolute_path(adapter):
    here = Path.cwd()
    tiny("llama", max_position_embeddings=128, _name_or_path=str(here / "base"))
    KINDS["pairs"].write(flips(16))
    data = f"train_dataset={{text: {{path: {here}/d.jsonl, tokenizer: {here}/base}}}}"
    command = f"callbacks={{command: {{args: [ls, '--color=never', '{here}/base'], events: [fit_end]}}}}"
    common = "val_dataset=None", "train_batch_size=4", "max_duration=1ba", "lora={rank: 2}"
    fit(pretrained("llama", here / "base"), data, command, f"output_dir={here}", *common)
    trainctl("export", "a", "-o", "out", *adapter)
    assert not [path for path, stored in contents("out").items() if here.parent.name.encode() in stored]
    assert resolved("out/recipe.yaml")["train_dataset"]["text"]["path"] == "d.jsonl"
    assert not any(name.startswith("data.") for name in load_file(next(Path("out").glob("*.safetensors"))))


def test_data_parallel_ranks_hold_their_memory_flat():
    """Keeping one pointer a parameter in each step would add 0.8 MB. c10d's own records stop growing at step 1,000."""
    arguments = f"hidden={[4] * 100}", "val_dataset=None", "train_batch_size=2", "callbacks=memory_monitor"
    fit("-n", 2, "max_duration=1700ba", *arguments)
    allocated = column("a", "memory/active_mem")
    assert min(allocated[1600:]) - min(allocated[1100:1200]) < 0.4e6
