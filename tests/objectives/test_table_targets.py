"""Transforms, weights, quantiles, thresholds and importance, against PyTorch, scikit-learn and formulas."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn import metrics
from torch import nn
from torch.nn import functional as F

from named import TEN_STEPS, assert_logs, assert_resumes
from support import LATEST, fit, fit_on, predictions, trainctl
from tables import table, write_columns
from text_jobs import eval_metrics

DRAW = np.random.default_rng(0)
X = DRAW.normal(size=160).round(4)
Y = np.exp(3 + X + DRAW.normal(0, 0.3, 160)).round(3)
WEIGHT = DRAW.integers(0, 9, 160)
LINEAR = "model={mlp: {hidden: []}}"


def standardised(values):
    return torch.tensor((values - values.mean()) / values.std(), dtype=torch.float32)[:, None]


def values_in(rows, name):
    return np.array([float(row[name]) for row in rows])


def pinball(outputs, targets):
    errors, levels = targets - outputs, torch.tensor([0.1, 0.5, 0.9])
    return torch.maximum(levels * errors, (levels - 1) * errors).mean(1)


# The target, further keys of the table, the objective, the model's outputs, and each row's loss.
LOSSES = {
    "log": (Y, "target_transform: log", "regression", 1, lambda out: (out - standardised(np.log(Y)))[:, 0] ** 2),
    "log1p": (Y, "target_transform: log1p", "regression", 1, lambda out: (out - standardised(np.log1p(Y)))[:, 0] ** 2),
    "quantiles": (Y, "", "{regression: {quantiles: [0.9, 0.1]}}", 3, lambda out: pinball(out, standardised(Y))),
    "classes": (
        1 * (Y > 20),
        "",
        "classification",
        2,
        lambda out: F.cross_entropy(out, torch.tensor(1 * (Y > 20)), reduction="none"),
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_weighted_loss_follows_pytorch(name):
    target, keys, objective, outputs, losses_of = LOSSES[name]
    write_columns(x=X, w=WEIGHT, y=target)
    torch.manual_seed(0)
    model = nn.Linear(1, outputs)
    save_file({f"fc1.{key}": value for key, value in model.state_dict().items()}, "start.safetensors")
    data = table("y", more=f"weight: w, shuffle: false, {keys}")
    usual = "val_dataset=None", "train_batch_size=16", "load_path=start.safetensors", "grad_accum=3"
    fit(f"train_dataset={data}", f"objective={objective}", LINEAR, *usual, *TEN_STEPS)
    weights = torch.tensor(WEIGHT / WEIGHT.mean())
    assert_logs(model, lambda step: {"loss": (weights * losses_of(model(standardised(X)))).chunk(10)[step].mean()})
    write_columns("new.csv", x=[0.5])
    assert len(predictions("new.csv")) == 1


def test_a_transformed_target_is_scored_and_predicted_in_its_own_units():
    write_columns(x=X, y=Y)
    fit_on(table("y", more="target_transform: log"), LINEAR, "max_duration=20ep", "lr=0.1")
    predicted = values_in(predictions("t.csv"), "prediction")
    assert predicted == pytest.approx(np.exp(np.polyval(np.polyfit(X, np.log(Y), 1), X)), rel=0.15)
    with_zero = np.r_[0, Y[1:]]
    write_columns("other.csv", x=X, y=with_zero)
    measured = eval_metrics(trainctl("eval", LATEST, "other.csv", "val_dataset.held_out=false"))
    assert measured["RMSE"] == pytest.approx(metrics.root_mean_squared_error(with_zero, predicted), rel=1e-5)
    assert measured["R2"] == pytest.approx(metrics.r2_score(with_zero, predicted), rel=1e-5)
    error = fit_on(table("y", "other.csv", "target_transform: log"), "run_name=b", code=3).err
    assert "other.csv:2: column y: 0 has no log; set target_transform: log1p" in error


def test_quantiles_never_cross_and_cover_their_share():
    write_columns(x=X, y=Y)
    objective = "objective={regression: {quantiles: [0.1, 0.9]}}"
    ran = fit_on(table("y", more="target_transform: log"), objective, LINEAR, "max_duration=20ep", "lr=0.1")
    rows = predictions("t.csv")
    low, median, high = (values_in(rows, f"quantile_{level}") for level in (0.1, 0.5, 0.9))
    assert all(low <= median)
    assert all(median <= high)
    assert all(values_in(rows, "prediction") == median)
    losses = [
        metrics.mean_pinball_loss(Y, values, alpha=level) for values, level in [(low, 0.1), (median, 0.5), (high, 0.9)]
    ]
    measured = eval_metrics(ran)
    assert measured["PinballLoss"] == pytest.approx(np.mean(losses), rel=1e-5)
    assert measured["IntervalWidth"] == pytest.approx(np.mean(high - low), rel=1e-5)
    assert measured["Coverage"] == np.mean((low <= Y) & (high >= Y)) == pytest.approx(0.8, abs=0.06)
    assert measured["MAE"] == pytest.approx(metrics.mean_absolute_error(Y, median), rel=1e-5)


def write_rare(name, seed):
    draw = np.random.default_rng(seed)
    x = draw.normal(size=200).round(4)
    is_rare = x + draw.normal(size=200) > 1.5
    write_columns(name, x=x, y=np.where(is_rare, "fraud", "honest"))
    return is_rare


@pytest.mark.parametrize(
    ("rule", "score"),
    [
        ("f1", metrics.f1_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("accuracy", metrics.accuracy_score),
    ],
)
def test_the_threshold_is_the_best_on_validation_data_and_is_kept_for_other_data(rule, score):
    _, is_rare, is_rare_later = write_rare("t.csv", 0), write_rare("val.csv", 1), write_rare("test.csv", 2)
    keys = f"val_dataset={table('y', 'val.csv')}", f"objective={{classification: {{threshold: {rule}}}}}"
    measured = eval_metrics(fit_on(table("y"), *keys, *(["-n", "2"] if rule == "f1" else [])))
    rows = predictions("val.csv", "--probabilities")
    probability, guessed = values_in(rows, "probability_fraud"), [row["prediction"] == "fraud" for row in rows]
    assert guessed == list(probability > measured["Threshold"])
    assert score(is_rare, guessed) == pytest.approx(max(score(is_rare, probability >= least) for least in probability))
    for name, formula in [
        ("F1", metrics.f1_score),
        ("Precision", metrics.precision_score),
        ("Recall", metrics.recall_score),
        ("Accuracy", metrics.accuracy_score),
    ]:
        assert measured[name] == pytest.approx(formula(is_rare, guessed))

    later = eval_metrics(trainctl("eval", LATEST, "test.csv"))
    assert later["Threshold"] == measured["Threshold"]
    assert later["F1"] == pytest.approx(
        metrics.f1_score(is_rare_later, [row["prediction"] == "fraud" for row in predictions("test.csv")])
    )
    assert [row["prediction"] == "fraud" for row in predictions("val.csv", "--threshold", "0.2")] == list(
        probability > 0.2
    )
    trainctl("export", LATEST, "-o", "out")
    assert json.loads(Path("out/threshold.json").read_text()) == {
        "positive_class": "fraud",
        "threshold": measured["Threshold"],
    }


def test_the_best_checkpoint_has_its_own_threshold_and_a_resume_is_exact():
    write_rare("t.csv", 0)
    usual = (
        f"train_dataset={table('y')}",
        "val_dataset=None",
        "train_batch_size=32",
        "objective={classification: {threshold: f1}}",
    )
    assert "chosen on validation data" in fit(*usual, code=2).err
    best = fit(*usual, "val_fraction=0.3", "save_best_metric=CrossEntropy", "save_best_mode=max").result["best_metrics"]
    assert eval_metrics(trainctl("eval", "a"))["Threshold"] == best["metrics/eval/Threshold"]
    assert_resumes(fit, *usual, "val_fraction=0.3")


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ("weight: w", ["algorithms=mixup"], "mixes samples, but not their weights"),
        ("weight: w", [f"val_dataset={table('y', more='weight: w, held_out: false')}"], "weighs the loss of training"),
        ("weight: v", [], "x, w, y"),
        ("target_transform: {z: log}", [], "z is no numeric target; choose from y"),
        ("target_transform: sqrt", [], "identity, log, log1p"),
        ("", ["objective={regression: {quantiles: [0.1], loss: mae}}"], "pinball"),
        ("", ["objective={classification: {threshold: 50}}"], "write a probability between 0 and 1"),
    ],
)
def test_what_would_have_no_effect_is_refused(keys, arguments, message):
    write_columns(x=X, w=WEIGHT, y=Y)
    data = f"train_dataset={table('y', more=keys)}", "val_dataset=None", "train_batch_size=16"
    assert message in fit(*data, *arguments, code=2).err


def test_importance_is_what_shuffling_a_column_costs():
    """For a linear model, shuffling a term of variance v adds 2v to the squared error."""
    strong, weak, noise = DRAW.normal(size=(3, 3000)).round(4)
    days = np.datetime64("2024-01-01") + DRAW.integers(200, size=3000)
    is_sunday = (days.astype(int) + 3) % 7 == 6
    towns = DRAW.integers(2, size=3000)
    y = 3 * strong + weak + 4 * is_sunday + 4 * towns
    write_columns(noise=noise, day=days, weak=weak, town=np.array(["a", "b"])[towns], strong=strong, y=y)
    fit_on(table("y"), LINEAR, "lr=0.1", "train_batch_size=100", "max_duration=5ep")
    ran = trainctl("eval", "a", "--importance")
    losses = {name: scores["R2"] for name, scores in ran.result["importance"].items()}
    terms = {"strong": 3 * strong, "town": 4 * towns, "day": 4 * is_sunday, "weak": weak, "noise": 0 * noise}
    assert losses == pytest.approx({name: 2 * term.var() / y.var() for name, term in terms.items()}, abs=0.03)
    assert list(losses) == list(terms)
    assert "RMSE worse by" in ran.err
    fit("run_name=b", "max_duration=1ba")
    assert "does not read a table's columns" in trainctl("eval", "b", "--importance", code=2).err
