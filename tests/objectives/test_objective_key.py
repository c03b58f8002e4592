"""The key `objective`."""

import numpy as np
import pytest

from support import LATEST, assert_same_run, column, fit, fit_on, predictions, resolved, trainctl


@pytest.fixture
def ratings():
    draw = np.random.default_rng(0)
    sizes = draw.normal(size=200)
    stars = np.clip(np.round(3 + sizes), 1, 5).astype(int)
    np.savetxt("t.csv", np.c_[sizes, stars], ["%.3f", "%d"], ",", header="size,stars", comments="")
    return "{table: {path: t.csv, target: stars}}"


def test_naming_the_inferred_objective_changes_nothing():
    fit()
    fit("objective=classification", "run_name=b")
    assert_same_run("a", "b")


def test_it_decides_what_a_column_holds_as_task_does(ratings):
    assert "metrics/eval/Accuracy" in fit_on(ratings, "run_name=c").result["metrics"]
    assert "metrics/eval/RMSE" in fit_on(ratings, "objective=regression").result["metrics"]
    fit_on(ratings.replace("stars", "stars, task: regression"), "run_name=b")
    assert_same_run("a", "b")
    assert list(predictions("t.csv")[0]) == ["prediction"]


@pytest.mark.parametrize(
    ("objective", "keys"), [("regression", "loss: huber"), ("classification", "class_weights: balanced")]
)
def test_its_keys_do_what_the_models_do(objective, keys, ratings):
    fit_on(ratings, f"objective={{{objective}: {{{keys}}}}}")
    fit_on(ratings, f"objective={objective}", f"model={{mlp: {{hidden: [16], dropout: 0.1, {keys}}}}}", "run_name=b")
    fit_on(ratings, f"objective={objective}", "run_name=c")
    assert_same_run("a", "b")
    assert column("a", "loss/train") != column("c", "loss/train")


def test_an_ending_still_goes_to_the_models_key():
    recipe = resolved("small.yaml", "objective=classification", "--loss", "cross_entropy")
    assert recipe["model"]["mlp"]["loss"] == "cross_entropy"
    assert recipe["objective"]["classification"]["loss"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["objective=regression"], "objective.regression: does not suit the data, which gives one class"),
        (["objective=multi_label"], "objective.multi_label: does not suit the data"),
        (["objective=causal_lm"], "objective.causal_lm: does not suit the data"),
        (["objective={classification: {loss: mse}}"], "objective.classification.loss: is for regression"),
        (["objective={classification: {class_weights: [1]}}"], "objective.classification.class_weights: has 1 weight"),
        (["objective={classification: {loss: cross_entropy}}", "model.loss=cross_entropy"], "both the model and"),
        (["objective=classification", "save_best_metric=RMSE"], "RMSE is not measured"),
    ],
)
def test_a_mistake_is_placed_at_its_key(arguments, message):
    assert message in fit(*arguments, code=2).err


def test_a_run_keeps_its_objective(ratings):
    fit_on(ratings, "objective=regression", "--pause-at", "2ba", code=75)
    assert "cannot become" in fit_on(ratings, "objective=classification", "--resume", code=2).err
    assert "does not suit" in trainctl("eval", LATEST, "objective=classification", code=2).err
