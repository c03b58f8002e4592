"""Arrays as data."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from support import LATEST, assert_same_run, fit_on, predictions, preprocessing, probabilities, trainctl

DRAW = np.random.default_rng(0)
INPUTS = DRAW.normal(size=(64, 3, 5)).astype(np.float16).astype(np.float32)
TARGETS = (INPUTS[:, 0, 0] > 0).astype(np.int64) + (INPUTS[:, 2, 4] > 0)


def arrays(path="t.npz", more=""):
    return f"{{tensors: {{path: {path}, {more}}}}}"


def save_folder(inputs, targets):
    Path("f").mkdir()
    np.save("f/inputs.npy", inputs)
    np.save("f/targets.npy", targets)


SAVED = {
    "safetensors": (arrays("s"), lambda: save_file({"inputs": INPUTS, "targets": TARGETS}, "s")),
    "compressed": (arrays("c.npz"), lambda: np.savez_compressed("c.npz", inputs=INPUTS, targets=TARGETS)),
    "other names": (arrays("n.npz", "targets: y"), lambda: np.savez("n.npz", x=INPUTS, y=TARGETS[:, None])),
    "a folder": (arrays("f"), lambda: save_folder(INPUTS, TARGETS)),
    "one of its files": (arrays("f/inputs.npy"), lambda: save_folder(INPUTS.astype(float), TARGETS.astype("u1"))),
    "Fortran order": (arrays("f"), lambda: save_folder(np.asfortranarray(INPUTS), TARGETS.astype("i2"))),
    "big-endian halves": (arrays("f"), lambda: save_folder(INPUTS.astype(">f2"), TARGETS.astype(">i4"))),
    "classes as floats": (arrays("f", "task: classification"), lambda: save_folder(INPUTS, TARGETS * 1.0)),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_format_gives_the_same_run(how):
    data, save = SAVED[how]
    save()
    np.savez("t.npz", inputs=INPUTS, targets=TARGETS)
    fit_on(arrays())
    fit_on(data, "run_name=b")
    assert_same_run("a", "b")
    assert preprocessing()["num_classes"] == 3


def test_float_targets_are_values_and_each_gets_a_column():
    targets = INPUTS[:, 1, :2] * 3
    np.savez("t.npz", inputs=INPUTS, targets=targets)
    np.save("new.npy", INPUTS)
    measured = fit_on(arrays(), "max_duration=30ep", "schedulers=None").result["metrics"]["metrics/eval/RMSE"]
    values = np.array([[row["prediction_0"], row["prediction_1"]] for row in predictions("new.npy")], float)
    assert measured == pytest.approx(np.sqrt(((values - targets) ** 2).mean()), rel=1e-5)
    assert measured < targets.std() / 2


def test_a_divisor_scales_integers_in_training_and_in_predictions():
    pixels = DRAW.integers(256, size=(64, 4), dtype=np.uint8)
    np.savez("t.npz", inputs=pixels, targets=TARGETS)
    np.savez("scaled.npz", inputs=pixels / 256, targets=TARGETS)
    fit_on(arrays(more="divisor: 256"))
    scaled = fit_on(arrays("scaled.npz"), "run_name=b").result["checkpoint"]
    assert (probabilities("t.npz") == probabilities("scaled.npz", checkpoint=scaled)).all()


def test_a_target_of_minus_100_counts_for_nothing():
    targets = np.where(np.arange(64) % 3 == 0, -100, TARGETS)
    np.savez("t.npz", inputs=INPUTS, targets=targets)
    measured = fit_on(arrays()).result["metrics"]["metrics/eval/CrossEntropy"]
    kept = targets >= 0
    assert measured == pytest.approx(-np.log(probabilities("t.npz")[kept, targets[kept]]).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"inputs": INPUTS, "kinds": TARGETS}, 't.npz: has no array "targets", only inputs, kinds'),
        ({"inputs": INPUTS, "targets": TARGETS[:60]}, "t.npz: targets: has 60 samples, but the first input has 64"),
        ({"inputs": INPUTS, "targets": TARGETS - 1}, "t.npz: targets: holds -1, but classes are numbered from 0"),
        ({"inputs": INPUTS, "y": TARGETS * 9000}, "t.npz: y: holds 18000, which is large for a class; set task"),
        ({"inputs": INPUTS.astype(object), "targets": TARGETS}, "t.npz: inputs: holds text, objects"),
        ({"inputs": np.where(INPUTS[9, 0, 0] == INPUTS, np.nan, INPUTS), "targets": TARGETS}, "sample 9 holds nan"),
    ],
)
def test_bad_arrays_are_named(contents, message):
    np.savez("t.npz", **contents)
    assert message in fit_on(arrays(), code=3).err


def test_predictions_need_the_trained_shape():
    np.savez("t.npz", inputs=INPUTS, targets=TARGETS)
    np.save("new.npy", INPUTS[:, :2])
    fit_on(arrays())
    error = trainctl("predict", LATEST, "new.npy", code=3).err
    assert "has the shape [64, 2, 5], but the model's samples have [3, 5]" in error


@pytest.mark.parametrize(
    ("offset", "spread", "code"), [(1.7e9, 1, 3), (1.7e9, 1e6, 0), (1.7e9 + 0.3, 0, 0), (1, 1e-9, 0)]
)
def test_a_feature_that_float32_would_flatten_is_refused(offset, spread, code):
    x = np.random.default_rng(0).normal(size=(40, 3))
    x[:, 1] = offset + spread * x[:, 1]
    np.savez("t.npz", inputs=x, targets=np.arange(40) % 2)
    said = fit_on("{tensors: {path: t.npz}}", "max_duration=1ba", "lr=0", "val_dataset=None", code=code).err
    assert ("feature 1 varies by about" in said) == (code == 3)
