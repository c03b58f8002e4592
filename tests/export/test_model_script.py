"""An export's model.py and README.md."""

import datetime
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers

from dense import fit_masks, write_masks
from language import fit_text, write_records
from shipped import (
    answers_of_trainctl,
    assert_same_answers,
    exported_script,
    on_a_table,
    on_images,
    on_images_with_transformers,
    on_texts,
    rows_of,
)
from support import LATEST, fit, fit_on, trainctl
from tables import table, write_columns
from text_jobs import BASE, saved_model

THREE_HEADS = """objective={multi_head: {heads: [
    {target: tags, objective: {multi_label: {threshold: 0.3}}},
    {target: small, positive_class: 'no', objective: {classification: {threshold: 0.9}}},
    {target: price, objective: {regression: {quantiles: [0.1, 0.9]}}}]}}"""


@pytest.mark.parametrize(
    ("target", "arguments", "more", "has_labels"),
    [
        ("kind", ["model=tabular"], "", True),
        ("small", ["objective={classification: {threshold: 0.9}}"], "", True),
        ("tags", ["objective={multi_label: {threshold: 0.3}}"], "", True),
        ("price", [], "target_transform: log", False),
        ("price", ["model=tabular", "objective={regression: {quantiles: [0.1, 0.9]}}"], "", False),
        ("[price, kind]", ["model=tabular"], "", True),
        ("[price, small, tags]", [THREE_HEADS], "", True),
        ("kind", ["objective=multi_head"], "", True),
    ],
)
def test_predict_gives_trainctls_answers_for_raw_rows(target, arguments, more, has_labels):
    file, rows = on_a_table(target, *arguments, more=more)
    expected = answers_of_trainctl(file, *["--probabilities"] * has_labels)
    assert_same_answers(exported_script()["predict"](rows, probabilities=has_labels), expected)


def test_classes_of_one_name_keep_their_own_confidences():
    file, rows = on_a_table()
    trainctl("export", LATEST, "-o", "out")
    Path("out/labels.json").write_text('["crane", "crane", "crane"]')
    expected = [answer | {"prediction": "crane"} for answer in answers_of_trainctl(file)]
    assert_same_answers(runpy.run_path("out/model.py")["predict"](rows), expected)


def test_predict_reads_a_tables_notations_and_pythons_own_types():
    draw = np.random.default_rng(0)
    times = [
        datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=int(hours)) for hours in draw.integers(9000, size=300)
    ]
    weights, codes = draw.uniform(1, 5000, 300).round(1), draw.integers(1, 5, 300)
    write_columns(
        when=[f"{time:%d/%m/%Y %H:%M}" for time in times],
        weight=[f"{weight:_.1f} kg".replace(".", ",").replace("_", ".") for weight in weights],
        code=[f"{code:03}" for code in codes],
        level=[-999 if code == 1 else code * 1.5 for code in codes],
        y=weights + 100 * codes,
    )
    fit_on(table("y", more="missing: ['-999'], types: {code: category, level: number}"))
    predict, expected = exported_script()["predict"], answers_of_trainctl("t.csv")
    assert_same_answers(predict(rows_of("t.csv")), expected)
    typed = pd.DataFrame(
        {"When": times, "weight": weights, "code": codes, "level": np.where(codes == 1, None, codes * 1.5)}
    )
    assert_same_answers(predict(typed), expected)

    row = rows_of("t.csv")[0]
    for wrong, message in [(row | {"weight": "3 lb"}, "column weight: '3 lb' is no number"), ({}, "has no column")]:
        with pytest.raises(ValueError, match=message):
            predict([wrong])
    with pytest.raises(TypeError, match=r"write \[row\]"):
        predict(row)


def test_predict_refuses_the_categories_that_pandas_defaults_have_lost():
    write_columns(garage=["None", "yes", "", "no"] * 30, code=["007", "07", "7"] * 40, y=range(120))
    fit_on(table("y", more="types: {code: category}"))
    predict = exported_script()["predict"]
    as_text = pd.read_csv("t.csv", dtype=str, keep_default_na=False)
    assert_same_answers(predict(as_text), answers_of_trainctl("t.csv"))
    for name in ("garage", "code"):
        with pytest.raises(ValueError, match=f"column {name}: .*keep_default_na"):
            predict(as_text.assign(**{name: pd.read_csv("t.csv")[name]}))


@pytest.mark.parametrize(
    "keys",
    [
        "resize_size: 15",
        "crop_mode: squash, channels: 1, interpolation: nearest",
        "interpolation: bicubic",
        "crop_mode: squash, interpolation: lanczos",
    ],
)
def test_predict_gives_trainctls_answers_for_images(keys):
    folder, files = on_images(keys)
    expected = answers_of_trainctl(folder, "--probabilities")
    assert_same_answers(exported_script()["predict"](files, probabilities=True), expected)


@pytest.mark.parametrize(
    "train", [on_images_with_transformers, on_texts, lambda: on_texts(("a", "b"), (1000.5, 1200.25, 900.75))]
)
def test_predict_gives_trainctls_answers_for_a_model_of_transformers(train):
    file, samples = train()
    assert_same_answers(exported_script()["predict"](samples, batch_size=5), answers_of_trainctl(file))


@pytest.mark.parametrize("settings", [{}, {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}])
def test_predict_gives_a_rerankers_scores_with_or_without_its_sigmoid(settings):
    saved_model(transformers.AutoModelForSequenceClassification, num_labels=1, **settings)
    rows = [{"q": f"a {at % 2}", "d": f"b {at}", "y": at % 3 // 2} for at in range(12)]
    write_records("t.jsonl", rows)
    fit_text(BASE, {"table": {"path": "t.jsonl", "text": ["q", "d"], "target": "y"}}, "objective=reranking")
    assert_same_answers(exported_script()["predict"](rows), answers_of_trainctl("t.jsonl"))
    assert Path("out/activation.json").exists() == (not settings)


def test_the_heads_of_an_earlier_export_do_not_stay_beside_other_weights():
    on_a_table("[price, kind]")
    trainctl("export", LATEST, "-o", "out")
    fit_on(table("price"), "run_name=b")
    assert "heads.json: would stay" in trainctl("export", "b", "-o", "out", "--overwrite", code=2).err


def test_an_earlier_exports_predict_script_does_not_stay_but_the_users_own_does():
    write_masks()
    fit_masks("max_duration=1ba")
    trainctl("export", LATEST, "-o", "out")
    fit("run_name=b", "lora={rank: 2, on_random_weights: true}")
    assert "predict.py: would stay" in trainctl("export", "b", "-o", "out", "--overwrite", code=2).err
    Path("out/predict.py").write_text("mine")
    assert "holds a model" in trainctl("export", "b", "-o", "out", "--overwrite", "--adapter", code=2).err
    trainctl("export", "b", "-o", "out", "--overwrite")
    assert Path("out/predict.py").read_text() == "mine"


def test_the_readme_has_the_data_the_scores_and_an_example_that_runs():
    file, rows = on_a_table()
    trainctl("export", "a", "-o", "out")
    readme = Path("out/README.md").read_text()
    scores = trainctl("eval", "a").result["metrics"]
    [(score, guess)] = re.findall(r"eval/Accuracy +(\S+) +(\S+)", readme)
    expected = [scores["metrics/eval/Accuracy"], scores["baseline/eval/Accuracy"]]
    assert [float(score), float(guess)] == pytest.approx(expected, rel=1e-3)
    assert '    outputs     "cat", "dog", "émeu"' in readme
    assert "on 200 samples" in readme
    shutil.copy(file, "out")
    [example] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert len(subprocess.check_output([sys.executable, "-c", example], cwd="out").splitlines()) == len(rows)


def test_the_readme_gives_no_scores_of_other_weights_and_spares_the_users_own():
    fit("save_interval=12ba", "save_num_checkpoints_to_keep=-1")
    trainctl("export", "a/checkpoints/ep1-ba12-rank0", "-o", "out")
    assert "did not evaluate these weights" in Path("out/README.md").read_text()
    Path("out/README.md").write_text("mine")
    trainctl("export", LATEST, "-o", "out", "--overwrite")
    assert Path("out/README.md").read_text() == "mine"
