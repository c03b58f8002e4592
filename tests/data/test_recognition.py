"""Trained samples are known again after cleaning, and honest test data is not taken for them."""

import hashlib
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coin_flips import HELD_OUT, KINDS, TRAINED, flips, on_side, sides
from language import write_records
from support import LATEST, fit, trainctl
from tables import as_csv

SHORT = "val_fraction=0.2", "train_batch_size=8", "max_duration=1ba"
TABLE = *KINDS["table"].arguments(), *SHORT
B = "b/checkpoints/latest-rank0"


def write(inputs, labels, name="d.csv"):
    rows = [[*row, label] for row, label in zip(np.asarray(inputs).tolist(), labels, strict=True)]
    Path(name).write_text(as_csv(rows, [f"x{column}" for column in range(len(inputs[0]))] + ["y"]).replace("nan", ""))


def counts(data):
    metrics = trainctl("eval", "a", data).result["metrics"]
    return {key.split("/")[1]: value for key, value in metrics.items() if key.endswith("/samples")}


CLEANINGS = {
    "rounded": (lambda inputs: inputs.round(4), True),
    "rounded to two places": (lambda inputs: inputs.round(2), True),
    "blanks filled": (np.nan_to_num, True),
    "rescaled": (lambda inputs: 3 * inputs + 1, False),
}


@pytest.mark.parametrize("how", CLEANINGS)
def test_a_table_that_was_cleaned_and_has_grown_leaks_nothing(how):
    clean, shuffles = CLEANINGS[how]
    draw = np.random.default_rng(0)
    inputs, labels = draw.normal(size=(525, 12)), draw.integers(2, size=525)
    inputs[draw.random(inputs.shape) < 0.3] = np.nan
    write(inputs[:500], labels[:500])
    fit(*TABLE)
    order = draw.permutation(525) if shuffles else np.arange(525)
    write(clean(inputs)[order], labels[order])
    fit(*TABLE, "run_name=b", "load_path=a")
    held_out = set(order[sides(B) == HELD_OUT])
    assert held_out and not held_out & set(np.flatnonzero(sides(LATEST) == TRAINED))
    scored = counts("d.csv")
    assert scored["eval"] <= 125 and scored["trained"] + scored.get("unsure", 0) >= 400


def test_a_table_of_categories_is_known_in_any_order_and_a_fresh_one_is_not():
    draw = np.random.default_rng(0)
    answers, labels = draw.choice(["yes", "no", "maybe"], (1200, 8)), draw.integers(2, size=1200)
    write(answers[:600], labels[:600])
    fit(*TABLE)
    write(answers[599::-1], labels[599::-1], "reversed.csv")
    write(answers[:600:2], labels[:600:2], "half.csv")
    write(answers[600:], labels[600:], "fresh.csv")
    assert counts("reversed.csv") == {"eval": 120, "trained": 480}
    assert counts("half.csv")["trained"] == pytest.approx((sides(LATEST)[::2] == TRAINED).sum(), abs=5)
    assert counts("fresh.csv") == {"eval": 600}


def test_a_fresh_table_of_the_same_size_and_kind_is_all_scored():
    draw = np.random.default_rng(0)
    write(draw.normal(size=(5000, 4)), draw.integers(2, size=5000))
    write(draw.normal(size=(5000, 4)), draw.integers(2, size=5000), "fresh.csv")
    fit(*TABLE)
    assert counts("fresh.csv") == {"eval": 5000}


def test_oversampled_rows_stay_together():
    KINDS["table"].write(samples := flips(400) + flips(15, 400) * 26)
    fit(*TABLE)
    assert not on_side(HELD_OUT, samples, LATEST) & on_side(TRAINED, samples, LATEST)


def test_text_is_known_in_lower_case_and_without_its_punctuation():
    rows = [[f"Is {sample.text()} It?", sample.label] for sample in flips(80)]
    Path("d.csv").write_text(as_csv(rows, ["text", "y"]))
    fit(*KINDS["labelled_text"].arguments(), *SHORT)
    random.Random(0).shuffle(rows)
    Path("d.csv").write_text(as_csv([[text.lower()[:-1], label] for text, label in rows], ["text", "y"]))
    assert counts("d.csv") == {"eval": 16, "trained": 64}


def test_arrays_are_known_in_another_type_scale_and_order():
    draw = np.random.default_rng(0)
    inputs, targets = draw.integers(256, size=(400, 30), dtype=np.uint8), draw.integers(2, size=400)
    np.savez("d.npz", inputs=inputs[:200], targets=targets[:200])
    fit(*KINDS["arrays"].arguments(divisor=255), *SHORT)
    np.savez("scaled.npz", inputs=inputs[199::-1] / 255 - 0.5, targets=targets[199::-1])
    np.savez("fresh.npz", inputs=inputs[200:], targets=targets[200:])
    assert (counts("scaled.npz"), counts("fresh.npz")) == ({"eval": 40, "trained": 160}, {"eval": 200})


def test_pairs_are_known_in_a_template():
    texts = [sample.text() for sample in flips(40)]
    write_records("d.jsonl", [{"prompt": text[:7], "completion": text} for text in texts])
    fit(*KINDS["pairs"].arguments(), *SHORT)
    write_records("d.jsonl", [{"prompt": f"Q: {text[:7]} A:", "completion": f" {text}"} for text in texts])
    assert counts("d.jsonl") == {"eval": 8, "trained": 32}


def test_images_are_known_in_another_format_by_a_name_that_is_no_count():
    KINDS["images"].write(flips(40))
    for path in list(Path("d").glob("*/*")):
        path.rename(path.with_stem(hashlib.sha256(path.name.encode()).hexdigest()[:32]))
    fit(*KINDS["images"].arguments(), *SHORT)
    for path in list(Path("d").glob("*/*")):
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    assert counts("d") == {"eval": 8, "trained": 32}


def test_new_rows_of_a_group_that_was_trained_on_are_scored_apart():
    draw = np.random.default_rng(0)
    for name, patients in (("d.csv", np.arange(100) % 20), ("later.csv", np.arange(30))):
        write(np.c_[patients, draw.normal(size=(len(patients), 5))], draw.integers(2, size=len(patients)), name)
    fit(*TABLE, "val_group=x0")
    assert counts("later.csv") == {"eval": 14, "unsure": 16}
    lines = Path("later.csv").read_text().splitlines()
    Path("bare.csv").write_text("\n".join(line.split(",", 1)[1] for line in lines))
    assert counts("bare.csv") == {"eval": 30}


def test_a_header_is_found_above_cells_that_spell_its_names():
    rows = np.random.default_rng(0).choice(list("abc"), (200, 9)).tolist()
    Path("d.csv").write_text(as_csv(rows, [*"ABCDEFGH", "y"]))
    trained = fit(*TABLE).result["metrics"]["metrics/eval/CrossEntropy"]
    assert trainctl("eval", "a").result["metrics"]["metrics/eval/CrossEntropy"] == trained
