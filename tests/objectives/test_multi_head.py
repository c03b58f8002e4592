"""Several targets and heads, against PyTorch and scikit-learn."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml
from sklearn import metrics
from torch.nn import functional as F

from following import exported_module
from gpus import GPU
from images import make_image
from language import fit_text, sentences
from named import TEN_STEPS, assert_logs, assert_resumes, example, export_model, fit_example
from ranks import PIPELINE
from shipped import exported_script, rows_of
from support import LATEST, column, fit, fit_on, predictions, trainctl
from tables import table, write_columns
from text_jobs import BASE, eval_metrics, saved_model

DRAW = np.random.default_rng(0)
SIZE = DRAW.normal(50, 10, 160).round(2)
TOWN = np.digitize(SIZE + DRAW.normal(0, 4, 160), [45, 55])
PRICE = (1000 * SIZE + DRAW.normal(0, 2000, 160)).round(2)
RATE = (0.001 * SIZE + DRAW.normal(0, 0.005, 160)).round(5)
SOLD = np.where(SIZE + DRAW.normal(0, 5, 160) < 43, "at once", "late")


def standardised(values):
    return torch.tensor((values - values.mean()) / values.std(), dtype=torch.float32)[:, None]


def values_in(rows, name):
    return np.array([float(row[name]) for row in rows])


def test_two_heads_and_a_penalty_follow_pytorch_and_resume():
    write_columns("sales.csv", size=SIZE, town=[f"t{town}" for town in TOWN], price=PRICE)
    model = example("two_heads.py", "TwoHeads", 1, 3)
    export_model(model, torch.zeros(2, 1), "two_heads.pt2")
    fit_example("two_heads", "val_fraction=None", "train_dataset.shuffle=false", *TEN_STEPS)

    def scalars(step):
        rows = slice(16 * step, 16 * step + 16)
        outputs = model(standardised(SIZE)[rows])
        town = F.cross_entropy(outputs["town"], torch.tensor(TOWN[rows]))
        price = F.huber_loss(outputs["price"], standardised(PRICE)[rows])
        return {
            "loss": 0.5 * town + price + outputs["penalty"],
            "town": town,
            "price": price,
            "penalty": outputs["penalty"],
        }

    assert_logs(model, scalars)
    expected = model(standardised(SIZE))["price"].detach()
    rows = predictions("sales.csv")
    assert values_in(rows, "prediction_price") == pytest.approx(expected[:, 0] * PRICE.std() + PRICE.mean(), rel=1e-5)
    trainctl("predict", LATEST, "sales.csv", "--output", "price", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)
    assert_resumes(functools.partial(fit_example, "two_heads"))
    for heads, message in [
        ("[{target: town}, {target: price, output: cost}]", "returns no cost; choose from town, price, penalty"),
        ("[{target: town}, {target: cost}]", "size, town, price"),
        ("[{target: town}, {target: price, weight: 0}]", "price.bias, price.weight would never be trained"),
        ("[{target: town, output: price}, {target: price}]", "for the head town, it gives [1] for a sample"),
    ]:
        assert (
            message
            in fit_example("two_heads", "run_name=b", f"objective={{multi_head: {{heads: {heads}}}}}", code=2).err
        )


def test_each_of_several_targets_has_its_own_metrics_and_predictions_in_its_own_units():
    write_columns(size=SIZE, price=PRICE, rate=RATE, sold=SOLD)
    ran = fit_on(table("[price, rate, sold]"), "save_best_metric=rate_RMSE")
    trainctl("predict", LATEST, "t.csv", "-o", "out.csv")
    trainctl("predict", LATEST, "t.csv", "-o", "out.csv")
    rows = predictions("t.csv", "--probabilities")
    price, rate, sold = values_in(rows, "prediction_price"), values_in(rows, "prediction_rate"), SOLD == "at once"
    expected = {
        "price_RMSE": metrics.root_mean_squared_error(PRICE, price),
        "rate_MAE": metrics.mean_absolute_error(RATE, rate),
        "rate_R2": metrics.r2_score(RATE, rate),
        "sold_F1": metrics.f1_score(sold, [row["prediction_sold"] == "at once" for row in rows]),
        "sold_AUROC": metrics.roc_auc_score(sold, values_in(rows, "probability_sold_at once")),
    }
    measured = eval_metrics(ran)
    assert {name: measured[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert measured["price_R2"] > 0.8
    assert "eval/price_RMSE" in ran.err
    assert "eval/price_MAE" not in ran.err
    assert ran.result["best_mode"] == "min"
    reordered = "objective={multi_head: {heads: [{target: sold}, {target: rate}, {target: price}]}}"
    assert eval_metrics(trainctl("eval", LATEST, reordered)) == pytest.approx(measured)

    trainctl("export", LATEST, "-o", "out")
    heads = json.loads(Path("out/heads.json").read_text())
    scale = json.loads(Path("out/preprocessing.json").read_text())["targets"][1]["target"]
    outputs = exported_module()(standardised(SIZE)).detach()
    assert outputs[:, heads[1]["first"]] * scale["std"] + scale["mean"] == pytest.approx(rate, abs=1e-6)
    assert heads[2]["labels"] == ["at once", "late"]
    error = fit_on(table("[price, rate]"), "run_name=b", "save_best_metric=RMSE", code=2).err
    assert "choose from metrics/eval/Loss, metrics/eval/price_RMSE" in error


@pytest.mark.parametrize("layout", [("-n", "2", "grad_accum=3"), ("-n", "2", PIPELINE), GPU])
def test_the_layout_changes_nothing(layout, simulated):
    write_columns(size=SIZE, price=PRICE, sold=SOLD, count=1 + TOWN)
    data = f"train_dataset={table('[price, sold]', more='weight: count')}", "val_dataset=None", "val_fraction=0.2"
    usual = *data, "dropout=0", "train_batch_size=16", "max_duration=4ba"
    one, other = fit(*usual), fit(*usual, "run_name=b", *layout)
    assert other.result["metrics"] == pytest.approx(one.result["metrics"], rel=1e-4)
    assert column("b", "loss/train/sold") == pytest.approx(column("a", "loss/train/sold"), abs=1e-5)


def test_an_objective_applies_to_each_target_and_init_takes_several():
    write_columns(size=SIZE, price=PRICE, rate=RATE)
    fit_on(table("[price, rate]", more="target_transform: {price: log}"), "objective={regression: {quantiles: [0.9]}}")
    names = [
        f"{kind}_{name}{end}"
        for name in ("price", "rate")
        for kind, end in [("prediction", ""), ("quantile", "_0.5"), ("quantile", "_0.9")]
    ]
    assert list(predictions("t.csv")[0]) == names
    trainctl("init", "t.csv", "--target", "price", "--target", "rate", "-o", "draft.yaml")
    assert yaml.safe_load(Path("draft.yaml").read_text())["train_dataset"]["table"]["target"] == ["price", "rate"]
    assert "rate_R2" in eval_metrics(trainctl("fit", "draft.yaml", "max_duration=2ba"))


def test_heads_read_arrays_texts_images_and_sets_of_labels():
    flags = DRAW.integers(2, size=(160, 3))
    np.savez("t.npz", x=standardised(SIZE), town=TOWN, flags=flags)
    heads = "objective={multi_head: {heads: [{target: town}, {target: flags, objective: multi_label}]}}"
    ran = fit_on("{tensors: {path: t.npz}}", heads)
    guessed = values_in(predictions("t.npz"), "prediction_town")
    assert eval_metrics(ran)["town_Accuracy"] == pytest.approx(np.mean(guessed == TOWN))

    Path("photos").mkdir()
    for number in range(32):
        make_image(12, 12, number).save(f"photos/p{number}.png")
    labels = ["|".join(np.array(list("abc"))[row == 1]) for row in flags[:32]]
    write_columns(file=[f"p{n}.png" for n in range(32)], text=sentences(32), town=TOWN[:32], flags=labels)
    for name, data in [
        ("images", "{image_folder: {path: photos, labels: t.csv, crop_size: 12}}"),
        ("texts", "{table: {path: t.csv, text: text, seq_len: 16}}"),
    ]:
        ran = fit_on(data, heads, f"run_name={name}")
        rows = predictions("t.csv" if name == "texts" else "photos", checkpoint=f"{name}/checkpoints/latest-rank0")
        if name == "images":
            rows.sort(key=lambda row: int(Path(row["file"]).stem[1:]))
        found = [[label in row["prediction_flags"] for label in "abc"] for row in rows]
        assert eval_metrics(ran)["flags_MicroF1"] == pytest.approx(metrics.f1_score(flags[:32], found, average="micro"))


@pytest.mark.parametrize(
    ("target", "objective"),
    [
        ("sold", "{classification: {threshold: f1}}"),
        (
            ["sold", "price"],
            "{multi_head: {heads: [{target: price}, "
            "{target: sold, positive_class: late, objective: {classification: {threshold: f1}}}]}}",
        ),
    ],
)
def test_an_exported_text_model_predicts_as_its_run_does(target, objective):
    saved_model(transformers.AutoModel)
    write_columns(text=sentences(80), sold=SOLD[:80], price=PRICE[:80])
    fit_text(BASE, {"table": {"path": "t.csv", "target": target}}, f"objective={objective}", "val_fraction=0.4")
    in_python, trained = exported_script()["predict"](rows_of("t.csv")), predictions("t.csv")
    label = next(iter(trained[0]))
    for exported in (predictions("t.csv", checkpoint="out"), in_python):
        assert [row[label] for row in exported] == [row[label] for row in trained]
        for name in list(trained[0])[1:]:
            assert values_in(exported, name) == pytest.approx(values_in(trained, name), rel=1e-5)


def test_an_exported_head_is_kept_only_for_targets_of_the_same_meaning():
    saved_model(transformers.AutoModel)
    write_columns(text=sentences(16), price=PRICE[:16], rate=RATE[:16])

    def keeps_head(source, name, **keys):
        data = {"table": {"path": "t.csv", "text": "text"} | keys}
        ran = fit_text(
            BASE.replace("base", source), data, "max_duration=1ba", f"run_name={name}", "save_overwrite=true"
        )
        return "the head goes on being trained" in ran.err

    for name, keys, other in [
        ("two", {"target": ["price", "rate"]}, {"target": ["rate", "price"]}),
        ("log", {"target": "price", "target_transform": "log"}, {"target": "price"}),
    ]:
        keeps_head("base", name, **keys)
        trainctl("export", name, "-o", f"{name}.out")
        assert keeps_head(f"{name}.out", "b", **keys)
        assert not keeps_head(f"{name}.out", "b", **other)
