"""What a table's columns become, and what is measured on them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from torch.nn import functional as F

from support import LATEST, column, fit, fit_on, predictions, preprocessing, probabilities, trainctl
from tables import KINDS, changed, features, make_rows, table, write_table


def test_types_are_inferred_and_can_be_overridden():
    write_table()
    assert "the column id is left out: it is an id" in fit_on(table()).err
    inferred = {"size": "number", "count": "number", "town": "category", "day": "date", "price": "number"}
    inferred |= {"day/weekday": "category", "day/month": "category"}
    assert {name: feature["type"] for name, feature in features().items()} == inferred

    fit_on(table(more="types: {count: category, day: ignore}, max_categories: 7"), "--save_overwrite")
    assert "day" not in features()
    assert len(features()["count"]["categories"]) == 7
    assert preprocessing()["input_shape"] == [1 + 7 + 4 + 1]


def test_scalers_and_vocabularies_see_only_the_training_split():
    rows = make_rows()
    write_table(rows)
    # Each row has its own category, so the vocabulary shows which rows were seen.
    data = table("price", more="types: {id: category}")
    fit(f"train_dataset={data}", "val_dataset=None", "val_fraction=0.25", "train_batch_size=8")
    seen = [row for row in rows if row[0] in features()["id"]["categories"]]
    assert len(seen) == 72
    for fitted, index in [(features()["size"], 1), (preprocessing()["target"], 6)]:
        values = [row[index] for row in seen]
        assert (fitted["mean"], fitted["std"]) == pytest.approx((np.mean(values), np.std(values)))


def test_evaluation_data_is_read_with_the_training_datas_preprocessing():
    write_table()
    other = changed(make_rows(seed=1), size=lambda size: size + 8, town=lambda _: "Oslo")
    write_table([row for row in other if row[5] != "cat"], "other.csv")
    result = fit_on(table(), "val_dataset={table: {path: other.csv}}").result
    truth = [row[5] for row in other if row[5] != "cat"]
    expected = metrics.accuracy_score(truth, [row["prediction"] for row in predictions("other.csv")])
    assert result["metrics"]["metrics/eval/Accuracy"] == pytest.approx(expected)

    write_table(changed(other, kind=lambda _: "owl"), "other.csv")
    error = trainctl("eval", LATEST, code=3).err
    assert 'other.csv:2: column kind: "owl" is none of the model\'s classes' in error


def test_blanks_follow_the_stated_policy():
    rows = make_rows()
    rows[3][1], rows[4][1], rows[5][3], rows[6][5] = "", "n/a", "", ""
    write_table(rows)
    ran = fit_on(table())
    assert "t.csv:8: leaving out 1 row with a blank target" in ran.err
    assert ran.result["metrics"]["metrics/eval/samples"] == 95
    sizes = [row[1] for row in rows if isinstance(row[1], float) and row[5]]
    assert features()["size"]["mean"] == pytest.approx(np.mean(sizes))
    assert features()["size"]["flags_blanks"]
    assert "" in features()["town"]["categories"]

    ran = fit_on(table(more="blanks: drop"), "--save_overwrite")
    assert ran.result["metrics"]["metrics/eval/samples"] == 92
    assert len(predictions("t.csv")) == 96
    assert "t.csv:5: column size: is blank" in fit_on(table(more="blanks: error"), "run_name=b", code=3).err


@pytest.mark.parametrize("classes", [2, 3])
def test_class_metrics_are_scikit_learns(classes):
    rows = changed(make_rows(200), kind=lambda kind: KINDS[min(KINDS.index(kind), classes - 1)], price=lambda _: 1)
    write_table(rows)
    measured = fit_on(table(), "eval_batch_size=7").result["metrics"]
    truth, scores = [KINDS.index(row[5]) for row in rows], probabilities("t.csv")
    rarer = np.bincount(truth).argmin() if classes == 2 else 1
    expected = {
        "Accuracy": metrics.accuracy_score(truth, scores.argmax(1)),
        "F1": metrics.f1_score(truth, scores.argmax(1), average="binary" if classes == 2 else "macro", pos_label=rarer),
        "AUROC": metrics.roc_auc_score(truth, scores[:, 1] if classes == 2 else scores, multi_class="ovr"),
        "CrossEntropy": -np.log(scores[range(200), truth]).mean(),
    }
    assert 0.5 < expected["Accuracy"] < 1
    assert {name: measured[f"metrics/eval/{name}"] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_regression_is_measured_in_the_targets_own_units():
    rows = make_rows(200)
    write_table(rows)
    measured = fit_on(table("price"), "eval_batch_size=7", "max_duration=10ep").result["metrics"]
    truth, values = [row[6] for row in rows], [float(row["prediction"]) for row in predictions("t.csv")]
    assert measured["metrics/eval/RMSE"] == pytest.approx(metrics.root_mean_squared_error(truth, values), rel=1e-5)
    assert measured["metrics/eval/MAE"] == pytest.approx(metrics.mean_absolute_error(truth, values), rel=1e-5)
    assert measured["metrics/eval/RMSE"] < np.std(truth) / 2


def loss_without_a_step(data, *arguments):
    still = ["optimizer={sgd: {lr: 0}}", "model.dropout=0", "train_batch_size=96", "grad_accum=5", "max_duration=1ba"]
    fit_on(data, *still, *arguments)
    return column("a", "loss/train")[0]


@pytest.mark.parametrize("written", ["balanced", "[1, 5, 1]", "{Dog: 5}"])
def test_class_weights_weigh_the_loss_as_in_pytorch(written):
    rows = make_rows()
    write_table(rows)
    loss = loss_without_a_step(table(), f"model.class_weights={written}")
    truth = np.array([KINDS.index(row[5]) for row in rows])
    weights = compute_class_weight("balanced", classes=np.arange(3), y=truth) if written == "balanced" else [1, 5, 1]
    scores = torch.tensor(probabilities("t.csv")).log()
    assert loss == pytest.approx(F.nll_loss(scores, torch.tensor(truth), torch.tensor(weights).double()), rel=1e-5)


@pytest.mark.parametrize(("name", "function"), [("mse", F.mse_loss), ("mae", F.l1_loss), ("huber", F.huber_loss)])
def test_losses_of_values_are_pytorchs_on_the_standardised_target(name, function):
    write_table()
    loss = loss_without_a_step(table("price"), f"model.loss={name}")
    truth = np.array([row[6] for row in make_rows()])
    values = np.array([float(row["prediction"]) for row in predictions("t.csv")])
    assert loss == pytest.approx(function(torch.tensor(values / truth.std()), torch.tensor(truth / truth.std())), 1e-5)


@pytest.mark.parametrize(("values", "task", "classes"), [(20, "", 20), (21, "", 0), (3, "task: regression", 0)])
def test_a_target_of_few_integers_is_taken_for_classes(values, task, classes):
    Path("t.csv").write_text("x,y\n" + "".join(f"{n / 7},{5 * (n % values)}\n" for n in range(64)))
    fit_on(table("y", more=task))
    assert preprocessing()["class_names"] == [str(5 * n) for n in range(classes)]


@pytest.mark.parametrize(
    ("data", "more", "message"),
    [
        (table("knid"), "seed=1", 'table.target: t.csv has no column "knid"; did you mean kind?'),
        ("{table: {path: t.csv}}", "seed=1", "table.target: missing; name the column to predict"),
        (table(more="types: {sise: number}"), "seed=1", "did you mean size?"),
        (table(more="types: {size: float}"), "seed=1", "types.size"),
        (table("id"), "seed=1", "text that hardly ever repeats"),
        (table(), "model={layers: [linear: 8]}", "gives 8 scores, but the data has 3 classes"),
        (table(), "model.loss=mse", "model.mlp.loss: is for regression, but the targets are classes"),
        (table(), "model.class_weights={dgo: 2}", "there is no class dgo; did you mean dog?"),
    ],
)
def test_keys_that_do_not_suit_the_table_are_named(data, more, message):
    write_table()
    assert message in fit_on(data, more, code=2).err


def test_codes_keep_their_leading_zeros_and_are_categories():
    lines = [f"{n % 30:05},{100 + n % 25},{n / 3},{['007', '07', '7'][n % 3]}\n" for n in range(90)]
    Path("t.csv").write_text("zip,user_id,x,y\n" + "".join(lines))
    fit_on(table("y"))
    assert [feature["type"] for feature in features().values()] == ["category", "category", "number"]
    assert preprocessing()["class_names"] == ["007", "07", "7"]
    assert {row["prediction"] for row in predictions("t.csv")} <= {"007", "07", "7"}


def test_merged_spellings_and_classes_too_rare_to_hold_out_get_a_warning():
    Path("t.csv").write_text("x,y\n" + "".join(f"{n},{'aA'[n == 50] if n > 1 else 'rare'}\n" for n in range(100)))
    warnings = fit_on(table("y"), "val_dataset=None", "val_fraction=0.2").err
    assert 'spellings like "A" and "a" are taken for one class' in warnings
    assert "val_fraction holds out no sample of rare" in warnings


def test_the_index_of_a_shuffled_frame_is_no_input():
    Path("t.csv").write_text(
        ",x,kind\n" + "".join(f"{(7 * at + 5) % 40},{at % 3}.5,{'ab'[at % 2]}\n" for at in range(40))
    )
    fit_on(table())
    assert [feature["name"] for feature in preprocessing()["features"]] == ["x"]
