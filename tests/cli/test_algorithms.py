"""What holds for every algorithm, and when they refuse."""

import json
import math
from pathlib import Path

import pytest
import yaml

from ranks import PIPELINE, ZERO_1, ZERO_2
from support import LATEST, ROOT, assert_same_run, column, fit, records, resolved, tensors, trainctl

CNN = "[conv2d: 8, batch_norm, relu, max_pool: 2, conv2d: {out: 8, stride: 2}, relu, global_avg_pool, linear: outputs]"
PICTURES = f"model={{layers: {CNN}}}", "train_subset_num_batches=3", "train_batch_size=16", "eval_subset_num_batches=1"
RESNET = (*PICTURES[1:], "model={resnet: {model_name: resnet50, width_per_group: 1}}", "eval_batch_size=2")
TEXT = (
    "model={gpt2: {model_config: {n_layer: 1, n_head: 2, n_embd: 8}}}",
    *(
        f"{key}={{lm: {{use_synthetic: true, use_masked_lm: false, max_seq_length: 32}}}}"
        for key in ("train_dataset", "val_dataset")
    ),
    *PICTURES[1:],
)
SETTINGS = {
    "agc": {},
    "alibi": {},
    "augmix": {},
    "blurpool": {"min_channels": 1},
    "channels_last": {},
    "colout": {"batch": False},
    "cutmix": {},
    "cutout": {},
    "ema": {"half_life": "2ba", "train_with_ema_weights": True},
    "factorize": {"min_channels": 8, "min_features": 8},
    "ghost_batchnorm": {"ghost_batch_size": 4},
    "label_smoothing": {},
    "layer_freezing": {"freeze_start": 0},
    "mixup": {},
    "no_op_model": {},
    "progressive_resizing": {},
    "randaugment": {},
    "sam": {"interval": 2},
    "scale_schedule": {"ratio": 2},
    "selective_backprop": {"start": 0},
    "seq_length_warmup": {"duration": 0.7, "truncate": False},
    "squeeze_excite": {"min_channels": 8},
    "stochastic_depth": {"drop_rate": 0.8, "drop_warmup": "0.5dur", "use_same_gpu_seed": False},
    "swa": {"swa_start": "1ep", "swa_end": "2ep", "update_interval": "1ba", "schedule_swa_lr": True, "swa_lr": 0.1},
}


def run_of(name):
    recipe = {"alibi": TEXT, "seq_length_warmup": TEXT, "stochastic_depth": RESNET}.get(name, PICTURES)
    return (*recipe, f"algorithms={json.dumps({name: SETTINGS[name]})}")


def test_all_24_are_tested_and_have_a_fragment_that_adds_to_a_recipe():
    fragments = sorted(ROOT.glob("hparams/algorithms/*.yaml"))
    assert (
        list(resolved("small.yaml", *fragments)["algorithms"]) == sorted(SETTINGS) == [path.stem for path in fragments]
    )
    assert all(list(yaml.safe_load(path.read_text())["algorithms"]) == [path.stem] for path in fragments)
    assert len(SETTINGS) == 24


@pytest.mark.parametrize("name", SETTINGS)
def test_an_algorithm_acts_resumes_to_the_bit_and_trains_on_two_ranks(name):
    assert "finds no layer" not in fit(*run_of(name), "run_name=b").err
    fit(*run_of(name)[:-1], "run_name=without")
    assert (column("b", "loss/train") == column("without", "loss/train")) == (name == "channels_last")

    # Pausing evaluates, and these pauses come where the run evaluates anyway.
    for pause in ("1ep", "2ep"):
        fit(*run_of(name), "--resume", "--pause-at", pause, code=75)
    result = fit(*run_of(name), "--resume").result
    assert_same_run("a", "b")
    assert trainctl("eval", LATEST).result["metrics"].items() <= result["metrics"].items()

    fit(*run_of(name), "run_name=two", "-n", "2")
    assert [math.isfinite(loss) for loss in column("two", "loss/train")] == [True] * len(column("b", "loss/train"))


@pytest.mark.parametrize("layout", [ZERO_1, PIPELINE])
def test_algorithms_with_state_resume_in_mid_epoch_from_shards(layout):
    algorithms = {
        name: SETTINGS[name] for name in ("ema", "swa", "sam", "agc", "layer_freezing", "mixup", "cutmix", "blurpool")
    }
    settings = *PICTURES, f"algorithms={json.dumps(algorithms)}", layout, "validate_every_n_batches=2", "-n", "2"
    whole = fit(*settings, "run_name=b").result
    fit(*settings, "--pause-at", "4ba", code=75)
    resumed = fit(*settings, "--resume").result
    assert records("a") == records("b")
    assert resumed["metrics"] == whole["metrics"]
    loss = "metrics/eval/CrossEntropy"
    assert trainctl("eval", LATEST).result["metrics"][loss] == pytest.approx(whole["metrics"][loss], rel=1e-6)


@pytest.mark.parametrize("name", ["agc", "ema", "label_smoothing", "layer_freezing", "swa"])
def test_two_ranks_take_the_steps_of_one(name):
    settings = "dropout=0", f"algorithms={json.dumps({name: SETTINGS[name]})}", "optimizer={sgd: {lr: 0.1}}"
    fit(*settings)
    fit(*settings, "run_name=b", "-n", "2")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-4)


def test_two_entries_of_one_algorithm_keep_their_own_state():
    fit("algorithms=[{ema: {half_life: 1ba}}, {ema: {half_life: 50ba}}]")
    averages = [
        value
        for name, value in tensors(LATEST).items()
        if name.startswith("state.algorithms.ema") and name.endswith("fc1.bias")
    ]
    assert len(set(averages)) == 2


def test_surgery_cannot_change_on_a_resume_but_other_algorithms_can():
    fit(*run_of("blurpool"), "--pause-at", "1ep", code=75)
    assert "algorithms: was" in fit(*PICTURES, "--resume", code=2).err
    assert "blur_first: was" in fit(*run_of("blurpool"), "blur_first=false", "--resume", code=2).err
    assert "changed: algorithms" in fit(*run_of("blurpool"), "algorithms+=ema", "--resume").err


def test_finding_nothing_to_act_on_is_said_before_the_first_step():
    ran = fit("algorithms=[blurpool, stochastic_depth]", "--dry-run")
    assert "algorithms.blurpool: finds no layer" in ran.err
    assert "algorithms.stochastic_depth: finds no layer" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["algorithms=colout"], "6 by 6 pixels, which the model cannot take"),
        (["algorithms=progressive_resizing"], "which the model cannot take"),
        (["algorithms=seq_length_warmup"], "predicts the next token"),
        ([*TEXT, "algorithms=cutout"], "is for images"),
        ([*TEXT, "algorithms=mixup"], "blends one input of floats"),
        ([*TEXT, "algorithms={alibi: {attr_to_replace: forward}}"], "Python is not run"),
        (["train_dataset={synthetic: {shape: [1, 8, 8]}}", "algorithms=randaugment"], "is for real pictures"),
        (["algorithms={cutmix: {num_classes: 3}}"], "the model has 10"),
        (["algorithms={ema: {half_life: 1ep, update_interval: 5ba}}"], "in the unit of half_life"),
        (["algorithms=layer_freezing", "ddp_sync_strategy=multi_auto_sync"], "write forced_sync"),
        (["algorithms=sam", ZERO_2, "-n", "2"], "use stage 1"),
        (["algorithms=layer_freezing", ZERO_2, "-n", "2"], "use stage 1"),
        (["algorithms=selective_backprop", PIPELINE, "-n", "2"], "no stage of a pipeline"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(arguments, message):
    assert message in fit(*arguments, code=2).result["error"]
    assert not Path("a/metrics.jsonl").exists()
