"""Groups, time, folds, baselines, and `eval CHECKPOINT DATA`."""

import json
import statistics
from pathlib import Path

import numpy as np
import pytest
from sklearn import dummy, metrics

from coin_flips import HELD_OUT, KINDS, TRAINED, flips, losses, sides
from support import LATEST, fit, predictions, preprocessing, probabilities, records, trainctl
from tables import as_csv, changed, make_rows, table, write_table

ROWS = make_rows(120)
DAYS = np.array([row[4] for row in ROWS])
TOWNS = np.array([row[3] for row in ROWS])
ON_TABLE = f"train_dataset={table()}", "val_dataset=None", "train_batch_size=8"


@pytest.fixture(autouse=True)
def rows(workplace):
    write_table(ROWS)


def test_whole_groups_are_held_out_and_stay_so():
    fit(*ON_TABLE, "val_fraction=0.25", "val_group=town")
    [held_out] = set(TOWNS[sides(LATEST) == HELD_OUT])
    assert held_out not in TOWNS[sides(LATEST) == TRAINED]
    assert "town" not in [feature["name"] for feature in preprocessing()["features"]]
    write_table(grown := make_rows(60, seed=1) + ROWS)
    fit(*ON_TABLE, "val_fraction=0.25", "val_group=town", "run_name=b", "load_path=a", "seed=5")
    assert ((sides("b/checkpoints/latest-rank0") == HELD_OUT) == [row[3] == held_out for row in grown]).all()


def test_the_latest_rows_are_held_out():
    fit(*ON_TABLE, "val_fraction=0.25", "val_time=day")
    assert max(DAYS[sides(LATEST) == TRAINED]) < min(DAYS[sides(LATEST) == HELD_OUT])
    assert abs((sides(LATEST) == HELD_OUT).sum() - 30) <= 1


@pytest.mark.parametrize("key", ["val_group", "val_time"])
def test_labelled_text_has_groups_and_times(key):
    kind = KINDS["labelled_text"]
    texts = [[sample.text(), sample.label, 9 - sample.number % 10] for sample in flips(80)]
    Path("d.csv").write_text(as_csv(texts, ["text", "y", "week"]))
    fit(*kind.arguments(), "val_fraction=0.2", f"{key}=week", "train_batch_size=8", "max_duration=1ba")
    weeks = np.array([row[2] for row in texts])[sides(LATEST) == HELD_OUT]
    assert len(weeks) == 16 and len(set(weeks)) == 2 and (key == "val_group" or set(weeks) == {8, 9})


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["val_group=town"], 2, "none are"),
        (["val_fraction=0.2", "val_group=twon"], 2, "town"),
        (["val_fraction=0.2", "val_time=town"], 3, "neither a number nor a date"),
        (["val_folds=3"], 2, "go together"),
        (["val_folds=3", "val_fold=4"], 2, "only 3 folds"),
        (["val_fraction=0.2", "positive_class=cat"], 2, "does not have two classes"),
        (["train_dataset.held_out=false"], 2, "is for evaluation data"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(arguments, code, message):
    assert message in fit(*ON_TABLE, *arguments, code=code).err


def test_data_without_columns_has_no_groups():
    assert "only tables" in fit("val_dataset=None", "val_fraction=0.2", "val_group=town", code=2).err


def cross_validate(*arguments):
    rows = json.loads(trainctl("sweep", "small.yaml", *ON_TABLE, "--folds=3", "--format=json", *arguments).out)
    return rows, [sides(f"{rows[0]['run']}_fold-{fold}/checkpoints/latest-rank0") for fold in (1, 2, 3)]


def test_folds_are_stratified_and_ranked_by_their_mean():
    rows, folds = cross_validate("--grid=lr=0.00001,0.01", "val_fraction=0.2")
    assert (sum(fold == HELD_OUT for fold in folds) == 1).all()
    kinds = np.array([row[5] for row in ROWS])
    for kind in set(kinds):
        assert np.ptp([(kinds[fold == HELD_OUT] == kind).sum() for fold in folds]) <= 1
    assert [(row["rank"], row["optimizer.lr"]) for row in rows] == [(1, 0.01), (2, 0.00001)]
    for row in rows:
        scores = [
            trainctl("eval", run).result["metrics"]["metrics/eval/Accuracy"] for run in Path().glob(f"{row['run']}*")
        ]
        assert row["metrics/eval/Accuracy"] == pytest.approx(statistics.mean(scores))
        assert row["deviation/eval/Accuracy"] == pytest.approx(statistics.stdev(scores))


def test_folds_keep_groups_whole():
    [_], folds = cross_validate("val_group=town")
    assert (sum(fold == HELD_OUT for fold in folds) == 1).all()
    assert not any(set(TOWNS[fold == HELD_OUT]) & set(TOWNS[fold == TRAINED]) for fold in folds)


def test_folds_go_forward_in_time():
    [_], folds = cross_validate("val_time=day")
    for number, fold in enumerate(folds, 1):
        assert max(DAYS[fold == TRAINED]) < min(DAYS[fold == HELD_OUT])
        assert abs((fold == TRAINED).sum() - 30 * number) <= 2 and abs((fold == HELD_OUT).sum() - 30) <= 2


@pytest.mark.parametrize(("arguments", "positive"), [([], "cat"), (["positive_class=other"], "other")])
def test_two_classes_are_scored_as_in_scikit_learn(arguments, positive):
    write_table(rows := changed(ROWS, kind=lambda kind: "cat" if kind == "cat" else "other"))
    result = fit(*ON_TABLE, "val_fraction=0.4", *arguments).result
    held_out = sides(LATEST) == HELD_OUT
    truth = np.array([row[5] == positive for row in rows])[held_out]
    chance = probabilities("t.csv")[held_out, int(positive == "other")]
    constant = np.full(len(truth), truth.mean())
    expected = {
        "metrics/eval/F1": metrics.f1_score(truth, chance > 0.5),
        "metrics/eval/AveragePrecision": metrics.average_precision_score(truth, chance),
        "baseline/eval/Accuracy": metrics.accuracy_score(truth, constant > 0.5),
        "baseline/eval/CrossEntropy": metrics.log_loss(truth, constant),
        "baseline/eval/F1": metrics.f1_score(truth, constant > 0),
        "baseline/eval/AveragePrecision": metrics.average_precision_score(truth, constant),
        "baseline/eval/AUROC": 0.5,
    }
    for got in (result, trainctl("eval", LATEST).result):
        assert got["positive_class"] == positive
        assert {key: got["metrics"][key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert records("a", "baseline/eval/F1") == records("a", "metrics/eval/F1")[:1]


def test_regression_gives_r2_and_the_scores_of_a_constant():
    got = fit(f"train_dataset={table('price')}", *ON_TABLE[1:], "val_fraction=0.4").result["metrics"]
    held_out = sides(LATEST) == HELD_OUT
    truth = np.array([row[6] for row in ROWS])[held_out]
    predicted = np.array([float(row["prediction"]) for row in predictions("t.csv")])[held_out]
    mean, median = (dummy.DummyRegressor(strategy=way).fit(truth, truth).predict(truth) for way in ("mean", "median"))
    expected = {
        "metrics/eval/R2": metrics.r2_score(truth, predicted),
        "baseline/eval/R2": 0,
        "baseline/eval/RMSE": metrics.root_mean_squared_error(truth, mean),
        "baseline/eval/MAE": metrics.mean_absolute_error(truth, median),
    }
    assert {key: got[key] for key in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", KINDS)
def test_eval_scores_all_of_the_data_that_it_is_given(name):
    kind = KINDS[name]
    kind.write(flips(40))
    fit(*kind.arguments(), "val_fraction=0.25", "train_batch_size=4", "max_duration=2ba", "eval_subset_num_batches=1")
    kind.write(test := flips(50, 100))
    got = trainctl("eval", "a", kind.path).result["metrics"]
    assert not any(key.startswith("metrics/trained") for key in got)
    assert got["metrics/eval/samples"] == 50 if "seq_len" not in kind.settings else got["metrics/eval/samples"] > 130
    if kind.has_classes:
        assert got["metrics/eval/CrossEntropy"] == pytest.approx(losses(kind, test, "a").mean(), rel=1e-5)


def test_eval_reads_another_format_and_tells_data_from_recipes():
    fit(f"train_dataset={table(more='delimiter: ","')}", *ON_TABLE[1:])
    header = ["id", "size", "count", "town", "day", "kind", "price"]
    Path("test.json").write_text(json.dumps([dict(zip(header, row, strict=True)) for row in make_rows(30, seed=2)]))
    Path("test.tsv").write_text(as_csv(make_rows(30, seed=2), delimiter="\t"))
    Path("part.json").write_text('{"eval_batch_size": 7, "eval_subset_num_batches": 1}')
    assert trainctl("eval", "a", "test.json").result == trainctl("eval", "a", "test.tsv").result
    assert trainctl("eval", "a", "part.json", "test.tsv").result["metrics"]["metrics/eval/samples"] == 7
    assert "one DATA" in trainctl("eval", "a", "test.tsv", "test.json", code=2).err
    assert "absent.csv" in trainctl("eval", "a", "absent.csv", code=3).err
