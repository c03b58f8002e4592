"""The monitors, stoppers, timer, command and mlperf."""

import json
import math
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from following import STEPS, fit_in_order
from language import fit_text, from_config, sentences, write_records
from ranks import PIPELINE, ZERO_2, is_running
from support import LATEST, column, finish, fit, is_sanitized, records, resolved, start, trainctl, wait_until

ACCURACY = "metrics/eval/Accuracy"


def callbacks(**entries):
    return "callbacks=" + json.dumps({name.replace("__", "+"): settings for name, settings in entries.items()})


@pytest.mark.parametrize("every_batch", [True, False])
def test_lr_monitor_logs_the_next_steps_rate_for_each_group(every_batch):
    fit(
        "callbacks=lr_monitor",
        "param_groups=[{params: '*.bias', lr: 0.03}]",
        f"step_schedulers_every_batch={every_batch}",
    )
    steps = [step if every_batch else step // 10 * 10 for step in range(1, 31)]
    factors = np.array([0.1 + 0.45 * (1 + math.cos(math.pi * step / 40)) for step in steps])
    assert column("a", "lr-AdamW/group0") == pytest.approx(0.01 * factors)
    assert column("a", "lr-AdamW/group1") == pytest.approx(0.03 * factors)


def test_lr_monitor_names_sam_as_composer_does():
    fit("callbacks=lr_monitor", "algorithms=sam", "max_duration=2ba")
    assert len(column("a", "lr-SAMOptimizer/group0")) == 2


def test_grad_monitor_gives_pytorchs_norms_after_clipping():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
    inputs, targets = torch.randn(40, 6), torch.randint(3, (40,))
    export_model(model, (inputs[:4],), "m.pt2")
    monitor = callbacks(grad_monitor={"log_layer_grad_norms": True})
    fit_in_order([inputs], targets, "model={exported: {path: m.pt2}}", "grad_clip_norm=0.8", monitor)

    optimizer, unclipped = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), []
    for record, batch, wanted in zip(records("a", "lr"), inputs.chunk(STEPS), targets.chunk(STEPS), strict=True):
        optimizer.zero_grad()
        F.cross_entropy(model(batch), wanted).backward()
        unclipped.append(nn.utils.clip_grad_norm_(model.parameters(), 0.8).item())
        assert record["grad_l2_norm/step"] == pytest.approx(min(unclipped[-1], 0.8), rel=1e-4)
        for name, parameter in model.named_parameters():
            assert record[f"layer_grad_l2_norm/{name}"] == pytest.approx(parameter.grad.norm().item(), rel=1e-4)
        optimizer.step()
    assert min(unclipped) < 0.8 < max(unclipped)


@pytest.mark.parametrize("layout", ["deepspeed=None", ZERO_2, PIPELINE])
def test_grad_monitor_gives_the_same_norms_on_two_ranks(layout):
    settings = callbacks(grad_monitor={"log_layer_grad_norms": True}), "dropout=0", "max_duration=3ba"
    fit(*settings)
    fit(*settings, "-n", 2, layout, "run_name=b")
    for alone, shared in zip(records("a", "lr"), records("b", "lr"), strict=True):
        assert shared == pytest.approx(alone, rel=1e-3)


@pytest.mark.skipif(is_sanitized, reason="a sanitizer replaces the heap that is measured")
def test_memory_monitor_counts_the_weights_gradients_and_moments():
    fit(callbacks(memory_monitor={"interval": "2ba"}), "max_duration=4ba", "save_folder=None")
    large = callbacks(memory_monitor={"interval": "1ep", "log_eval": True}), "hidden=[2048, 2048]"
    fit(*large, "max_duration=1ep", "save_folder=None", "run_name=b")
    assert [record["batch"] for record in records("a", "memory/active_mem")] == [2, 4]
    after_epoch, after_evaluation = records("b", "memory/active_mem")
    assert ACCURACY in after_evaluation
    expected = 4 * 4 * (2048 * 2048 + 74 * 2048)
    assert after_epoch["memory/active_mem"] - column("a", "memory/active_mem")[-1] == pytest.approx(expected, rel=0.2)
    assert expected < after_epoch["memory/resident_mem"] <= after_epoch["memory/peak_resident_mem"]


def test_speed_monitor_counts_tokens_and_the_wait_for_data():
    write_records("t.jsonl", [{"text": text} for text in sentences(200)])
    data = {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 16}}
    fit_text(
        from_config("gpt2"), data, "max_duration=1ep", callbacks(speed_monitor={"window_size": 3, "ignored_steps": 2})
    )
    assert records("a", "throughput/step")[0]["batch"] == 2 + 3 + 1
    for name in ("throughput/step", "throughput/epoch"):
        last = records("a", name)[-1]
        assert last[f"{name}_tokens"] == pytest.approx(16 * last[name])
        assert 0 < last[f"{name}_data_wait"] < 1


def test_loss_monitor_gives_each_epochs_mean_across_a_resume():
    settings = "callbacks=loss_monitor", "grad_accum=7"
    fit(*settings, "--pause-at=14ba", code=75)
    fit(*settings, "--resume")
    fit(*settings, "run_name=b")
    assert column("a", "loss/train_epoch") == column("b", "loss/train_epoch")
    assert column("a", "loss/train_epoch") == pytest.approx(np.reshape(column("a", "loss/train"), (3, 10)).mean(1))


@pytest.mark.parametrize(("key", "threshold", "sign"), [(ACCURACY, 0.8, 1), ("loss/train", 1.5, -1)])
def test_threshold_stopper_stops_at_the_first_value_that_is_good_enough(key, threshold, sign):
    stopper = callbacks(threshold_stopper={"monitor": key, "threshold": threshold})
    result = fit(stopper, "max_duration=30ep").result
    *earlier, last = column("a", key)
    assert result["status"] == "stopped_early"
    assert sign * last >= sign * threshold > max(sign * value for value in earlier)
    assert fit(stopper, "max_duration=30ep", "--resume").result == result
    assert fit(stopper, "max_duration=30ep", "--resume", f"threshold={sign * 9}").result["status"] == "finished"


def test_step_limit_cuts_a_run_short_and_leaves_its_schedule():
    schedule = "schedulers={linear_decay: {}}"
    result = fit(schedule, callbacks(step_limit={"max_steps": 14}), "-n", 2).result
    assert (result["status"], result["batch"]) == ("stopped_early", 14)
    assert column("a", "lr")[-1] == pytest.approx(0.01 * (1 - 13 / 30))
    assert records("a", ACCURACY)[-1]["batch"] == 14


def test_the_timer_reports_as_colossalais_does():
    err = fit(callbacks(timer={"interval": 1, "log_eval": True})).err
    times = r"last = \S+ s, mean = \S+ s"
    assert re.findall(rf"\[Epoch (\d) / Train\]: Train-epoch: {times} \| Train-step: {times} \| 10 steps", err) == list(
        "123"
    )
    assert re.findall(rf"\[Epoch (\d) / Test\]: Test-epoch: {times} \| Test-step: {times} \| 3 steps", err) == list(
        "123"
    )
    assert 30 * column("a", "time/Train-step")[-1] == pytest.approx(sum(column("a", "time/Train-epoch")))

    fit(callbacks(timer={"interval": 2, "log_eval": False, "ignore_num_train_steps": 10}), "run_name=b")
    [second] = records("b", "time/Train-epoch")
    assert (second["epoch"], 10 * second["time/Train-step"]) == (2, pytest.approx(second["time/Train-epoch"]))
    assert not records("b", "time/Test-epoch")


NOTE = (
    "import json, sys; print(json.dumps([sys.argv[1:], json.load(sys.stdin)]), file=open('calls', 'a')); print('noted')"
)


def noting(*words, **settings):
    return {"args": [sys.executable, "-S", "-c", NOTE, *words], **settings}


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_command_gets_its_words_untouched_and_the_state_on_stdin(ranks):
    words = ["a b", "$HOME; `id`", "*"]
    ran = fit(callbacks(command=noting(*words, events=["batch_end", "eval_end", "run_end"], every=20)), "-n", ranks)
    assert all(given == words for given, _ in calls())
    states = [state for _, state in calls()]
    assert [(state["event"], state["batch"]) for state in states] == [
        ("eval_end", 10),
        ("batch_end", 20),
        ("eval_end", 20),
        ("eval_end", 30),
        ("run_end", 30),
    ]
    assert states[1]["metrics"]["loss/train"] == column("a", "loss/train")[19]
    assert states[1]["progress"] == pytest.approx(2 / 3)
    assert states[2]["metrics"][ACCURACY] == column("a", ACCURACY)[1]
    assert states[-1]["result"] == json.loads(ran.out)
    assert ran.err.count("noted\n") == 5


def test_a_command_at_the_end_finds_the_checkpoint_and_hears_of_a_failure():
    fit(callbacks(command={"args": ["cp", "-L", LATEST, "copy"]}))
    assert Path("copy").read_bytes() == Path(LATEST).read_bytes()
    fit(callbacks(command=noting()), "optimizer={sgd: {lr: 1e30}}", "run_name=b", code=4)
    assert calls()[0][1]["result"]["status"] == "diverged"


def test_callbacks_run_in_the_order_of_their_priority():
    fit(callbacks(command__a=noting("a"), command__b=noting("b", priority=1), command__c=noting("c")))
    assert [words[0] for words, _ in calls()] == ["b", "a", "c"]


SLEEPER = ["sh", "-c", "sleep 1000 & echo $! > pid.part; mv pid.part pid; wait"]


def test_a_command_that_hangs_is_killed_with_its_children():
    ran = fit(callbacks(command={"args": SLEEPER, "events": ["fit_start"], "timeout": 1}))
    assert "was killed after its timeout" in ran.err
    assert ran.result["status"] == "finished"
    wait_until(lambda: not is_running(int(Path("pid").read_text())))


def test_a_signal_does_not_wait_for_a_command():
    process = start(
        "fit",
        "small.yaml",
        callbacks(command={"args": SLEEPER, "events": ["epoch_end"], "timeout": 1e6, "on_failure": "stop"}),
    )
    wait_until(Path("pid").exists)
    process.send_signal(signal.SIGTERM)
    assert finish(process, 75).result["checkpoint"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_command_that_fails_can_stop_the_run(ranks):
    ran = fit(callbacks(command={"args": ["false"], "events": ["eval_end"], "on_failure": "stop"}), "-n", ranks)
    assert (ran.result["status"], ran.result["batch"]) == ("stopped_early", 10)
    assert '"false" exited with 1' in ran.err


def test_a_check_that_fails_at_the_start_prevents_training():
    result = fit(callbacks(command={"args": ["false"], "events": ["fit_start"], "on_failure": "stop"})).result
    assert (result["status"], result["batch"]) == ("stopped_early", 0)


def test_a_recipe_that_is_restored_from_a_checkpoint_has_no_command():
    fit(callbacks(command={"args": ["true"]}, lr_monitor={}))
    Path("a/recipe.yaml").unlink()
    fit("--resume")
    assert list(resolved("a/recipe.yaml")["callbacks"]) == ["lr_monitor"]
    assert "acts only in training" in trainctl("eval", LATEST, "callbacks=lr_monitor", code=2).err


def test_a_command_in_a_checkpoint_is_never_run():
    fit(callbacks(command=noting(events=["fit_start", "eval_start", "run_end"])), "--pause-at=1ep", code=75)
    Path("calls").unlink()
    np.savez("t.npz", inputs=np.zeros((2, 1, 8, 8), np.float32))
    trainctl("eval", LATEST)
    trainctl("predict", LATEST, "t.npz")
    trainctl("export", LATEST, "-o", "out")
    trainctl("inspect", LATEST)
    fit(f"load_path={LATEST}", "run_name=b")
    fit("--resume")
    fit(callbacks(command=noting(events=["fit_start"])), "--dry-run")
    assert not Path("calls").exists()


def mlperf_events(path="sub/results/box/resnet/result_3.txt"):
    return [json.loads(line.removeprefix(":::MLLOG ")) for line in Path(path).read_text().splitlines()]


def test_mlperf_logs_a_success_once_and_trains_on():
    settings = callbacks(
        mlperf={
            "root_folder": "sub",
            "index": 3,
            "system_name": "box",
            "target": 0.6,
            "cache_clear_cmd": ["touch", "cleared"],
        }
    )
    # As a kill after the success, and before it was saved, would leave it.
    fit(settings, "max_duration=5ep", "save_interval=5ba", "save_num_checkpoints_to_keep=-1", "--pause-at=4ep", code=75)
    for path in Path("a/checkpoints").glob("ep*"):
        if path.name != "ep0-ba5-rank0":
            path.unlink()
    assert fit(settings, "max_duration=5ep", "--resume").result["epoch"] == 5
    events = mlperf_events()
    values = {event["key"]: event["value"] for event in events}
    assert (
        values.items()
        >= {"submission_platform": "box", "seed": 1, "global_batch_size": 144, "eval_samples": 355}.items()
    )
    assert values["eval_accuracy"] == next(value for value in column("a", ACCURACY) if value > 0.6)
    assert [event["key"] for event in events if event["key"].startswith("run_")] == ["run_start", "run_stop"]
    assert events[-1]["metadata"]["status"] == "success"
    assert json.loads(Path("sub/systems/box.json").read_text())["submitter"] == "MosaicML"
    assert Path("cleared").exists()
    assert "choose another index" in fit(settings, "run_name=b", code=2).err


def test_mlperf_logs_a_run_that_misses_its_target_as_aborted():
    fit(
        callbacks(
            mlperf={"root_folder": "sub", "index": 3, "system_name": "box", "target": 1}, step_limit={"max_steps": 14}
        ),
        "-n",
        2,
    )
    assert mlperf_events()[-1]["metadata"]["status"] == "aborted"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (callbacks(command={"args": "python notify.py"}), "an item for each word"),
        (callbacks(command={"args": ["./gone.sh"]}), "check the path"),
        (callbacks(command={"args": []}), "names no program"),
        (callbacks(command={"args": ["true"], "events": ["epoch_ends"]}), "epoch_end"),
        (callbacks(threshold_stopper={"monitor": "Acuracy", "threshold": 1}), "choose from"),
        (callbacks(memory_monitor={"interval": "5sp"}), "10ba or 1ep"),
        (
            callbacks(mlperf={"root_folder": "s", "index": 0, "metric_label": "val"}),
            "metrics/val/Accuracy is not measured",
        ),
    ],
)
def test_a_callback_that_cannot_work_is_refused_before_training(setting, message):
    assert message in fit(setting, code=2).err
    assert not Path("a").exists()
