"""No sample that a checkpoint or its ancestors trained on is scored as held out."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from coin_flips import HELD_OUT, KINDS, TABLE, TRAINED, flips, losses, on_side, sides
from support import LATEST, fit, metadata, trainctl

SPLIT = "val_fraction=0.25", "train_batch_size=8"
LOADED = "run_name=b", "load_path=a", "load_weights_only=true"
B = "b/checkpoints/latest-rank0"


def edited(samples, removed, draw, first_free):
    samples = list(samples)
    some = draw.sample(range(len(samples)), draw.randint(1, 6))
    match draw.choice(["add", "remove", "relabel", "correct", "reorder", "restore"]):
        case "add":
            for sample in flips(draw.randint(1, 20), first_free):
                samples.insert(draw.randint(0, len(samples)), sample)
        case "remove":
            removed += [samples.pop(index) for index in sorted(some, reverse=True)]
        case "relabel":
            for index in some:
                samples[index] = replace(samples[index], label=1 - samples[index].label)
        case "correct":
            for index in some:
                samples[index] = replace(samples[index], version=samples[index].version + 1)
        case "reorder":
            draw.shuffle(samples)
        case "restore":
            samples += removed
            removed.clear()
    return samples


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", KINDS)
def test_random_edits_between_random_commands_leak_nothing(name, seed):
    """The rate is 0 and an epoch is one step, so a loss is the mean over just those samples that were used."""
    kind, draw = KINDS[name], random.Random(f"{name}{seed}")
    common = [*kind.arguments(), "val_fraction=0.25", "train_batch_size=1000", "lr=0"]
    if name == "labelled_text":
        common += ["hidden_dropout_prob=0", "attention_probs_dropout_prob=0"]
    loss = "metrics/eval/CrossEntropy" if kind.has_classes else "metrics/eval/HFCrossEntropy"
    samples, removed, trained = flips(80), [], set()
    kind.write(samples)
    result = fit(*common, "max_duration=1ep").result
    evaluated = None
    for turn in range(1, 7):
        checkpoint = result["checkpoint"]
        scored = on_side(HELD_OUT, samples, checkpoint)
        trained |= on_side(TRAINED, samples, checkpoint)
        assert scored and not scored & trained
        if kind.has_classes:
            each = losses(kind, samples, checkpoint)
            assert result["metrics"][loss] == pytest.approx(each[sides(checkpoint) == HELD_OUT].mean(), rel=2e-6)
            assert result["metrics"]["loss/train"] == pytest.approx(each[sides(checkpoint) == TRAINED].mean(), rel=2e-6)
        if evaluated:
            assert evaluated[loss] == pytest.approx(result["metrics"][loss], rel=2e-6)

        for edit in range(draw.randint(1, 2)):
            samples = edited(samples, removed, draw, 100 * turn + 50 * edit)
        kind.write(samples)
        evaluated = trainctl("eval", checkpoint, f"seed={draw.randrange(99)}").result["metrics"]
        longer = f"max_duration={result['epoch'] + 1}ep"
        start = [*common, longer, f"load_path={checkpoint}", f"load_weights_only={draw.choice(['true', 'false'])}"]
        match draw.choice(["resume", "load_path", "sweep"]):
            case "resume":
                recipe = f"{result['run_dir']}/recipe.yaml"
                result = trainctl("fit", recipe, "--resume", "accept_changed_data=true", longer).result
            case "load_path":
                result = fit(*start, f"run_name=run{turn}", f"seed={draw.randrange(99)}").result
            case "sweep":
                swept = trainctl("sweep", "small.yaml", *start, f"--grid=seed={draw.randrange(99)}", "--format=json")
                result = json.loads(Path(json.loads(swept.out)[0]["run"], "result.json").read_text())


def test_coin_flips_that_were_learnt_by_heart_still_score_a_half():
    samples = flips(500)
    TABLE.write(samples)
    by_heart = [*TABLE.arguments(), "hidden=[128,128]", "lr=0.003", "val_fraction=0.2", "train_batch_size=32"]
    fit(*by_heart, "max_duration=60ep")
    TABLE.write(flips(25, 500) + samples[::-1])
    assert trainctl("eval", LATEST, "d.csv").result["metrics"]["metrics/trained/Accuracy"] > 0.95
    continued = fit(*by_heart, "run_name=b", f"load_path={LATEST}", "seed=2", "max_duration=1ep").result["metrics"]
    for metrics in (continued, trainctl("eval", LATEST, "seed=3").result["metrics"]):
        assert metrics["metrics/eval/samples"] == 105
        assert metrics["metrics/eval/Accuracy"] < 0.65


@pytest.fixture
def samples():
    TABLE.write(flips(80))
    fit(*TABLE.arguments(), *SPLIT, "--pause-at=1ep", code=75)
    return flips(80)


def test_a_recipe_without_a_seed_takes_the_checkpoints(samples):
    fit(*TABLE.arguments(), *SPLIT, *LOADED, "seed=None")
    assert yaml.safe_load(metadata(B)["recipe"])["seed"] == 1


def test_old_samples_keep_their_side_and_new_ones_are_split(samples):
    TABLE.write(grown := flips(40, 80) + samples[::-1])
    fit(*TABLE.arguments(), *SPLIT, *LOADED, "seed=2")
    held_out = on_side(HELD_OUT, grown, B)
    assert {number for number in held_out if number < 80} == on_side(HELD_OUT, samples, LATEST)
    assert len(held_out) == 30


@pytest.mark.parametrize(("fraction", "count"), [(0.5, 20), (0.1, 8)])
def test_another_fraction_holds_out_no_trained_sample(samples, fraction, count):
    fit(*TABLE.arguments(), *LOADED, f"val_fraction={fraction}", "train_batch_size=8")
    assert on_side(HELD_OUT, samples, B) <= on_side(HELD_OUT, samples, LATEST)
    assert len(on_side(HELD_OUT, samples, B)) == count


def test_nothing_is_held_out_of_data_that_was_all_trained_on(samples):
    fit(*TABLE.arguments(), *LOADED, "train_batch_size=8")
    assert "has trained on this data" in fit(*TABLE.arguments(), *SPLIT, "run_name=c", "load_path=b", code=3).err
    assert "has trained on this data" in trainctl("eval", "b", "val_fraction=0.25", code=3).err


def test_other_data_gets_a_split_of_its_own_and_the_first_is_remembered(samples):
    TABLE.write(flips(120, 1000))
    assert fit(*TABLE.arguments(), *SPLIT, *LOADED).result["metrics"]["metrics/eval/samples"] == 30
    TABLE.write(samples)
    metrics = trainctl("eval", "b", "d.csv").result["metrics"]
    assert (metrics["metrics/trained/samples"], metrics["metrics/eval/samples"]) == (60, 20)


def test_copies_of_a_sample_are_on_one_side():
    TABLE.write(twice := flips(60) * 2)
    fit(*TABLE.arguments(), *SPLIT)
    assert not on_side(HELD_OUT, twice, LATEST) & on_side(TRAINED, twice, LATEST)


@pytest.mark.parametrize("name", ["pairs", "records"])
def test_sorted_records_are_held_out_at_random(name):
    KINDS[name].write(ordered := sorted(flips(80), key=lambda sample: sample.label))
    fit(*KINDS[name].arguments(), *SPLIT, "max_duration=1ba")
    held_out = on_side(HELD_OUT, ordered, LATEST)
    assert len(held_out) == 20 and {sample.label for sample in ordered if sample.number in held_out} == {0, 1}


def test_running_text_gives_its_end():
    KINDS["running_text"].write(flips(80))
    fit(*KINDS["running_text"].arguments(), *SPLIT, "max_duration=1ba")
    assert on_side(HELD_OUT, flips(80), LATEST) in ({*range(60, 80)}, {*range(61, 80)})


def test_a_validation_file_loses_the_samples_that_are_trained_on():
    TABLE.write(flips(30, 70))
    Path("d.csv").rename("v.csv")
    TABLE.write(flips(80))
    data = [argument for argument in TABLE.arguments() if not argument.startswith("val_")] + ["train_batch_size=8"]
    ran = fit(*data, "val_dataset={table: {path: v.csv}}")
    assert "10 of its 30 samples" in ran.err and ran.result["metrics"]["metrics/eval/samples"] == 20
    same = [*data, "run_name=b", "val_dataset={table: {path: d.csv}}"]
    assert "val_dataset.held_out=false" in fit(*same, code=2).err
    assert fit(*same, "val_dataset.held_out=false").result["metrics"]["metrics/eval/samples"] == 80
    TABLE.write(flips(70, 75))
    Path("d.csv").rename("v.csv")
    TABLE.write(flips(80))
    error = fit(*data, "run_name=c", "val_dataset={table: {path: v.csv}}", code=2).err
    assert "5 of its samples are training data, and the other 65 may be" in error and "remove the copies" in error
