"""The loop, the run folder, the result line and the exit codes."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from pathlib import Path

import pytest
import yaml

from support import (
    COMPAT,
    FASHION_MNIST,
    QUICKSTART,
    ROOT,
    TRAINCTL,
    assert_same_run,
    column,
    finish,
    fit,
    is_sanitized,
    needs_compat,
    needs_fashion_mnist,
    records,
    start,
    trainctl,
    trains_to_a_score,
)

ACCURACY = "metrics/eval/Accuracy"


def test_the_quickstart_learns_the_digits_and_saves_a_checkpoint():
    ran = trainctl("fit", QUICKSTART)
    [line] = ran.out.splitlines()
    result = json.loads(line)
    assert list(result) == [
        *("status", "run_name", "run_dir", "epoch", "batch", "sample"),
        *("best_metric", "best_mode", "best_metrics", "metrics", "checkpoint", "best_checkpoint"),
    ]
    assert result["status"] == "finished"
    assert result["metrics"][ACCURACY] >= 0.95
    assert result["run_dir"] == f"runs/{result['run_name']}"
    assert Path(result["checkpoint"]).is_file()
    assert json.loads(Path(result["run_dir"], "result.json").read_text()) == result


@needs_fashion_mnist
@trains_to_a_score
def test_the_fashion_mnist_recipe_beats_the_published_mlp():
    metrics = trainctl("fit", ROOT / "recipes/fashion_mnist_mlp.yaml", "--datadir", FASHION_MNIST).result["metrics"]
    assert metrics["metrics/eval/samples"] == 10_000
    assert metrics[ACCURACY] >= 0.885


@needs_fashion_mnist
@trains_to_a_score
def test_the_fast_fashion_mnist_recipe_passes_85_percent_in_50_steps():
    short = "max_duration=50ba", "validate_every_n_batches=50", "eval_subset_num_batches=8"
    result = trainctl("fit", ROOT / "recipes/fashion_mnist_fast.yaml", "--datadir", FASHION_MNIST, *short).result
    assert result["metrics"][ACCURACY] >= 0.85


@needs_compat
@needs_fashion_mnist
@trains_to_a_score
def test_composers_mnist_recipe_runs():
    result = trainctl("fit", COMPAT / "classify_mnist_cpu.yaml", "--datadir", FASHION_MNIST, "max_duration=1ep").result
    assert result["batch"] == 60_000 // 2048
    assert result["metrics"][ACCURACY] > 0.5


@pytest.mark.parametrize(
    ("overrides", "clock"),
    [
        (["max_duration=2ep"], (2, 20, 2880)),
        (["max_duration=15ba"], (1, 15, 2160)),
        (["max_duration=20ba"], (2, 20, 2880)),
        (["max_duration=300sp"], (0, 3, 432)),
        (["max_duration=1ep", "train_dataset.drop_last=false"], (1, 11, 1442)),
        (["train_subset_num_batches=4"], (3, 12, 1728)),
        (["train_subset_num_batches=400"], (3, 30, 4320)),
        (["max_duration=50ba", "scale_schedule_ratio=0.58"], (2, 29, 4176)),
    ],
)
def test_a_run_ends_where_its_duration_says_with_one_line_a_step(overrides, clock):
    result = fit(*overrides).result
    assert (result["epoch"], result["batch"], result["sample"]) == clock
    assert [line["batch"] for line in records("a", "loss/train")] == list(range(1, clock[1] + 1))
    assert records("a", ACCURACY)[-1]["batch"] == clock[1]


def test_each_line_has_the_rate_that_its_step_used():
    fit("schedulers={linear_decay_with_warmup: {t_warmup: 1ep}}")
    assert column("a", "lr") == pytest.approx([0.01 * min(i / 10, (30 - i) / 20) for i in range(30)])
    fit("run_name=b", "schedulers=linear_decay", "step_schedulers_every_batch=false")
    assert column("b", "lr") == pytest.approx([0.01 * (1 - i // 10 / 3) for i in range(30)])


def test_both_validation_intervals_fire():
    fit("validate_every_n_batches=7", "validate_every_n_epochs=2")
    assert [line["batch"] for line in records("a", ACCURACY)] == [7, 14, 20, 21, 28, 30]
    fit("run_name=b", "validate_every_n_epochs=0")
    assert records("b", ACCURACY) == []


def test_evaluation_counts_each_sample_once_whatever_the_batch_size():
    whole = fit("eval_batch_size=1000").result["metrics"]
    assert whole["metrics/eval/samples"] == 355
    assert fit("run_name=b", "eval_batch_size=7").result["metrics"] == pytest.approx(whole, rel=1e-6)
    assert fit("run_name=c", "eval_subset_num_batches=2").result["metrics"]["metrics/eval/samples"] == 288


def test_val_fraction_takes_its_samples_out_of_training():
    result = fit("val_dataset=None", "val_fraction=0.25", "train_dataset.drop_last=false", "max_duration=1ep").result
    assert result["metrics"]["metrics/eval/samples"] == 361
    assert result["sample"] == 1442 - 361


def test_evaluators_log_their_own_metrics_under_their_labels():
    evaluators = """[{evaluator: {label: test, eval_dataset: digits}},
        {evaluator: {label: seen, eval_dataset: {digits: {is_train: true}}, metric_names: Accuracy}}]"""
    metrics = fit("val_dataset=None", f"evaluators={evaluators}").result["metrics"]
    names = {"test/Accuracy", "test/CrossEntropy", "test/samples", "seen/Accuracy", "seen/samples"}
    guesses = {f"baseline/{name}" for name in names if not name.endswith("samples")}
    assert set(metrics) == {"loss/train", *(f"metrics/{name}" for name in names), *guesses}
    assert (metrics["metrics/test/samples"], metrics["metrics/seen/samples"]) == (355, 1442)


def test_training_metrics_add_up_over_an_epoch():
    frozen = ["lr=0", "train_dataset.drop_last=false", "val_dataset.is_train=true", "max_duration=2ep"]
    fit(*frozen, "--compute_training_metrics")
    accuracies = column("a", "metrics/train/Accuracy")
    assert len(set(accuracies)) > 5
    assert accuracies[10] == accuracies[21] == column("a", ACCURACY)[0]


def test_uneven_microbatches_give_the_losses_of_whole_batches():
    fit("dropout=0", "train_dataset.drop_last=false")
    fit("dropout=0", "train_dataset.drop_last=false", "run_name=b", "grad_accum=5")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-5)


def test_the_seed_decides_the_run_and_the_workers_do_not():
    fit("seed=0")
    fit("seed=0", "run_name=b", "num_workers=0", "--deterministic_mode")
    assert_same_run("a", "b")
    fit("run_name=c")
    assert column("c", "loss/train") != column("a", "loss/train")


def test_a_runs_own_recipe_repeats_it_with_the_seed_that_was_drawn():
    fit("seed=None")
    assert isinstance(yaml.safe_load(Path("a/recipe.yaml").read_text())["seed"], int)
    trainctl("fit", "a/recipe.yaml", "run_name=b")
    assert_same_run("a", "b")


def test_divergence_names_its_step_and_saves_nothing_bad():
    result = fit("optimizer={sgd: {lr: 1e30}}", code=4).result
    assert result["status"] == "diverged"
    assert f"step {result['batch'] + 1}:" in result["error"]
    assert result["metrics"]["loss/train"] is None
    assert result["checkpoint"] is None
    assert json.loads(Path("a/result.json").read_text()) == result


@pytest.mark.parametrize("saving", [[], ["save_folder=None"]])
def test_weights_that_overflow_in_the_last_step_are_divergence(saving):
    result = fit("optimizer={sgd: {lr: 1e300}}", "max_duration=1ba", *saving, code=4).result
    assert result["checkpoint"] is None


@pytest.mark.parametrize(
    ("overrides", "code", "message"),
    [
        (["max_duration=100tok", "schedulers=None"], 2, "max_duration: counts tokens, but digits has none"),
        (["schedulers={step: {step_size: 5tok}}"], 2, "schedulers.step.step_size: counts tokens"),
        (["schedulers={cosine_warmrestart: {t_0: 4ba, t_mult: 0.5}}"], 2, "shrinks the cycles to nothing"),
        (["train_batch_size=5000"], 2, "train_batch_size: is more than the 1442 training samples"),
        (["model.num_classes=3"], 2, "the data has 10 classes"),
        (["model=mnist_classifier", "train_dataset={synthetic: {shape: [9]}}"], 2, "takes images"),
        (["val_dataset={synthetic: {shape: [9]}}"], 2, "val_dataset: its samples have shape [9]"),
        (["val_dataset={synthetic: {shape: [1, 8, 8], num_classes: 11}}"], 2, "has 11 classes"),
        (["val_dataset=None", "val_fraction=0.0001"], 2, "leaves none for evaluation"),
        (["save_best_metric=F1"], 2, "F1 is not measured"),
        (["load_path=absent"], 3, "absent: cannot read"),
        (["device=gpu"], 5, "--device cpu"),
        (["hidden=[1000000, 1000000000]"], 5, "GB of memory"),
        (["output_dir=small.yaml"], 5, "cannot make the folder"),
        (["save_folder=small.yaml/checkpoints"], 5, "cannot make the folder"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_leaves_nothing(overrides, code, message):
    ran = fit(*overrides, code=code)
    assert message in ran.err
    assert list(ran.result) == ["status", "error"]
    assert ran.result["status"] == "failed"
    assert os.listdir() == ["small.yaml"]


def test_a_dry_run_shows_shapes_and_writes_nothing():
    ran = fit("--dry-run")
    assert re.search(r"fc1 +linear \+ relu +\[144, 16\] +1,040", ran.err)
    assert re.search(r"total +1,210", ran.err)
    assert ran.result["batch"] == 1
    assert os.listdir() == ["small.yaml"]


def test_amp_on_a_cpu_is_fp32_and_says_so_once():
    assert fit("precision=AMP").err.count("amp is fp32") == 1
    fit("run_name=b")
    assert_same_run("a", "b")


def test_the_console_keys_choose_what_is_printed_and_where():
    assert fit("progress_bar=false", "log_to_console=false", "python_log_level=warning").err == ""
    ran = fit("run_name=b", "progress_bar=false", "console_log_level=batch", "console_stream=stdout")
    assert len(re.findall(r'^\[BATCH\]\[batch=\d+\]: \{ "loss/train": \d\.\d{4}, ', ran.out, re.MULTILINE)) == 30
    assert ran.result["status"] == "finished"


def test_a_terminal_gets_a_bar_that_fits_its_width():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 90, 0, 0))
    command = [TRAINCTL, "fit", "small.yaml", "max_duration=9999ep", "max_wall_time=1s"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as run:
        shown = b""
        while b"continue with" not in shown:
            shown += os.read(ours, 65536)
    assert run.returncode == 75
    bars = re.findall(r"\x1b\[\?7l([^\r\n\x1b]+)\x1b\[\?7h", shown.decode())
    assert any(re.search(r"\d+%  loss \S+  lr \S+  [\d,]+ samples/s  [\d:]+ left", bar) for bar in bars)
    assert max(map(len, bars)) < 90


def test_a_closed_console_does_not_end_the_run():
    run = start("fit", "small.yaml")
    run.stderr.close()
    assert json.loads(run.stdout.read())["status"] == "finished"
    assert run.wait() == 0


def test_launches_at_once_get_a_folder_each():
    count = 10 if is_sanitized else 50  # Each takes 400 MB under a sanitizer.
    runs = [start("fit", "small.yaml", "run_name=None", "max_duration=1ba", "output_dir=runs") for _ in range(count)]
    assert len({finish(run, 0).result["run_dir"] for run in runs}) == len(os.listdir("runs")) == count


def test_a_run_name_can_quote_keys():
    assert (
        fit("run_name=lr{lr}-{optimizer}-h{hidden}-s{seed:03d}", "lr=3e-3").result["run_dir"]
        == "lr0.003-adamw-h16-s001"
    )


def test_the_speed_monitor_starts_after_its_window():
    fit("callbacks={speed_monitor: {window_size: 12}}")
    assert [line["batch"] for line in records("a", "throughput/step")] == list(range(13, 31))
    seconds = [0, *column("a", "wall_clock_train")]
    assert column("a", "throughput/epoch") == pytest.approx([1440 / (seconds[i + 1] - seconds[i]) for i in range(3)])


def test_version_and_help():
    assert re.fullmatch(r"trainctl \d+\.\d+\.\d+ \(commit \S+, LibTorch 2\.[\d.]+, \S+\)\n", trainctl("--version").out)
    assert "--dry-run" in trainctl("fit", "--help").out
    assert "did you mean check?" in trainctl("chekc", code=2).err
