"""What holds for every algorithm, and when they refuse."""

import json
import math
from pathlib import Path

import pytest
import torch
import yaml

from algorithm_runs import IMAGES, RESNET, SCORING, SETTINGS, TEXT, run_of
from following import fit_in_order
from ranks import PIPELINE, ZERO_1, ZERO_2
from support import LATEST, ROOT, assert_same_run, column, fit, records, resolved, tensors, trainctl

VECTORS = "model={layers: [flatten, linear: 8, batch_norm, linear: outputs]}"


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
    settings = *IMAGES, f"algorithms={json.dumps(algorithms)}", layout, "validate_every_n_batches=2", "-n", "2"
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
    assert "algorithms: was" in fit(*IMAGES, "--resume", code=2).err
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
        (["train_dataset={synthetic: {shape: [1, 8, 8]}}", "algorithms=randaugment"], "is for real images"),
        (["algorithms={cutmix: {num_classes: 3}}"], "the model has 10"),
        (["algorithms={ema: {half_life: 1ep, update_interval: 5ba}}"], "in the unit of half_life"),
        (["algorithms=layer_freezing", "ddp_sync_strategy=multi_auto_sync"], "write forced_sync"),
        (["algorithms={stochastic_depth: {use_same_gpu_seed: false}}", "sync_batch_norm=true"], "the same blocks"),
        (["algorithms=sam", ZERO_2, "-n", "2"], "use stage 1"),
        (["algorithms=layer_freezing", ZERO_2, "-n", "2"], "use stage 1"),
        (["algorithms=selective_backprop", PIPELINE, "-n", "2"], "no stage of a pipeline"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(arguments, message):
    assert message in fit(*arguments, code=2).result["error"]
    assert not Path("a/metrics.jsonl").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        [*IMAGES, "algorithms=[{colout: {batch: false}}, randaugment]"],
        [*RESNET, "algorithms={stochastic_depth: {drop_rate: 0.99}}", "freeze=[conv1, bn1, fc, '*downsample*']"],
        [VECTORS, "train_batch_size=13", "algorithms={ghost_batchnorm: {ghost_batch_size: 4}}"],
        [VECTORS, "train_batch_size=14", "grad_accum=4", f"algorithms={{selective_backprop: {SCORING}}}"],
    ],
)
def test_awkward_combinations_train(arguments):
    assert fit(*arguments, "max_duration=3ba").result["batch"] == 3


def test_clipping_by_agc_does_not_shorten_sams_step_uphill():
    settings = "dropout=0", "optimizer={sgd: {lr: 1}}", "max_duration=2ba"
    for name, rho in [("a", 2), ("b", 0)]:
        fit(*settings, f"algorithms={{agc: {{clipping_threshold: 0.0001}}, sam: {{rho: {rho}}}}}", f"run_name={name}")
    fit(*settings, "lr=0", "run_name=still")
    [uphill, level, still] = (column(name, "loss/train")[1] for name in ("a", "b", "still"))
    assert abs(uphill - level) > 0.1 * abs(level - still)


def test_an_average_that_moves_at_the_last_epochs_end_is_evaluated_again():
    settings = "algorithms={ema: {half_life: 1ep}}", "validate_every_n_epochs=0", "validate_every_n_batches=10"
    assert fit(*settings).result["metrics"].items() >= trainctl("eval", LATEST).result["metrics"].items()


def test_swa_ends_with_a_run_that_ends_within_an_epoch():
    fit("algorithms={swa: {swa_start: 0.1dur}}", "max_duration=25ba")
    stored = tensors(LATEST)
    assert stored["model.fc1.weight"] == stored["state.algorithms.swa.fc1.weight"]
    assert "ends before the first does" in fit("algorithms=swa", "max_duration=5ba", "--dry-run").err


def test_weights_that_were_trained_with_surgery_are_refused_without_it():
    fit(*run_of("blurpool"))
    ran = fit(*IMAGES, f"load_path={LATEST}", "load_weights_only=true", "--dry-run", code=2)
    assert "was trained with blurpool" in ran.err


def test_swa_is_refused_if_batch_norm_gets_no_training_after_it():
    assert "swa_end: no training follows it" in fit(*IMAGES, "algorithms=swa", code=2).err


@pytest.mark.parametrize("name", ["alibi", "seq_length_warmup"])
def test_prompts_are_not_parted_from_their_completions(name):
    Path("t.jsonl").write_text('{"prompt": "abc", "completion": "d"}\n' * 20)
    data = "train_dataset={text: {path: t.jsonl, tokenizer: bytes, seq_len: 16}}", "val_dataset=None"
    assert "part prompts from" in fit(TEXT[0], *data, "train_batch_size=4", f"algorithms={name}", code=2).err


def test_selective_backprop_refuses_at_once_what_it_cannot_shrink():
    images = torch.rand(80, 1, 8, 8)
    for inputs, targets, net in [
        (images, images.numpy(), "[conv2d: 1]"),
        ((9 * images).long(), torch.arange(80) % 2, "[conv2d: 4, global_avg_pool, linear]"),
    ]:
        ran = fit_in_order([inputs], targets, f"model={{layers: {net}}}", "algorithms=selective_backprop", code=2)
        assert "scale_factor: cannot shrink" in ran.err


@pytest.mark.parametrize("length", ["3ep", "30ba"])
def test_swa_warns_if_the_run_ends_first(length):
    for end in (3, 4):
        ran = fit(f"algorithms={{swa: {{swa_start: 1ep, swa_end: {end}ep}}}}", f"max_duration={length}", "--dry-run")
        assert ("never becomes the model" in ran.err) == (end == 4)
