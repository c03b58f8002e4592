"""Classifying text: a table's columns, and `glue`."""

import re
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, matthews_corrcoef

from language import (
    assert_same_weights,
    assert_steps_match,
    exported,
    fit_text,
    from_config,
    pretrained,
    sentences,
    tiny,
)
from support import LATEST, column, predictions, probabilities, scoring, trainctl

KEY = "bert_classification"
FIRST, SECOND = sentences(40, 1, 12), sentences(40, 2, 12)
LABELS = np.random.default_rng(0).integers(0, 2, 40)


def write_parquet(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path)


def encoded(tokenizer, *texts, length=48):
    return dict(tokenizer(*texts, padding=True, truncation=True, max_length=length, return_tensors="pt"))


def batches(inputs, labels):
    inputs = inputs | {"labels": torch.tensor(labels)}
    return [{name: tensor[at : at + 4] for name, tensor in inputs.items()} for at in (0, 4, 8)]


def test_a_column_of_text_is_found_and_classified_as_transformers_does():
    model, tokenizer = tiny(KEY, id2label={0: "bad", 1: "good"})
    rows = (
        f'r{at},"{text}",{["bad", "good"][label]}\n' for at, (text, label) in enumerate(zip(FIRST, LABELS, strict=True))
    )
    Path("t.csv").write_text("id,review,mood\n" + "".join(rows))
    assert "taking review for the text" in fit_text(pretrained(KEY), {"table": {"path": "t.csv", "target": "mood"}}).err
    inputs = encoded(tokenizer, FIRST)
    assert_steps_match(model, batches(inputs, LABELS))
    assert_same_weights(exported(KEY), model)
    assert exported(KEY).config.id2label == {0: "bad", 1: "good"}

    Path("lines.txt").write_text("\n".join(FIRST))
    for name in ("t.csv", "lines.txt"):
        assert probabilities(name) == pytest.approx(model(**inputs).logits.softmax(-1).detach().numpy(), abs=1e-5)
    assert [row["id"] for row in predictions("t.csv")] == [f"r{at}" for at in range(40)]


@pytest.mark.parametrize("length", [12, 13, 48])
def test_pairs_are_framed_and_cut_as_in_python_and_get_glues_metrics(length):
    model, tokenizer = tiny(KEY)
    for split in ("train", "validation"):
        write_parquet(f"glue/mrpc/{split}-00000-of-00001.parquet", sentence1=FIRST, sentence2=SECOND, label=LABELS)
    data = {"glue": {"task": "mrpc", "datadir": "glue", "max_seq_length": length}}
    result = fit_text(pretrained(KEY), data, "max_duration=3ba").result
    inputs = encoded(tokenizer, FIRST, SECOND, length=length)
    assert_steps_match(model, batches(inputs, LABELS))
    assert result["token"] == inputs["attention_mask"][:12].sum()

    metrics = trainctl("eval", LATEST).result["metrics"]
    predicted = model(**inputs).logits.argmax(-1)
    assert metrics["metrics/trained/Accuracy"] == pytest.approx((predicted.numpy() == LABELS).mean())
    assert metrics["metrics/trained/BinaryF1Score"] == pytest.approx(f1_score(LABELS, predicted))
    assert metrics["metrics/trained/MatthewsCorrCoef"] == pytest.approx(matthews_corrcoef(LABELS, predicted))


def test_scores_are_learnt_by_squared_error_and_ranked_with_ties():
    model, tokenizer = tiny(KEY, num_labels=1)
    scores = np.random.default_rng(0).integers(0, 6, 40).astype(np.float32)
    write_parquet("stsb/train.parquet", sentence1=FIRST, sentence2=SECOND, label=scores)
    data = {"glue": {"task": "stsb", "datadir": ".", "max_seq_length": 40, "split": "train"}}
    metrics = fit_text(pretrained(KEY, num_labels=1), data, *scoring(data), "lr=0.01").result["metrics"]
    inputs = encoded(tokenizer, FIRST, SECOND, length=40)
    assert_steps_match(model, batches(inputs, scores), lr=0.01)
    predicted = model(**inputs).logits[:, 0].detach().numpy()
    assert metrics["metrics/eval/MeanSquaredError"] == pytest.approx(((predicted - scores) ** 2).mean(), rel=1e-4)
    assert metrics["metrics/eval/SpearmanCorrCoef"] == pytest.approx(spearmanr(predicted, scores)[0], abs=1e-3)


def test_an_exported_regression_gives_values_in_the_targets_own_units():
    _, tokenizer = tiny(KEY)
    write_parquet("t.parquet", text=FIRST, price=np.linspace(1000.5, 5000, 40))
    ran = fit_text(pretrained(KEY), {"table": {"path": "t.parquet", "target": "price"}}, "val_fraction=0.2")
    assert "new are classifier.weight" in ran.err
    theirs = exported(KEY)(**encoded(tokenizer, FIRST)).logits[:, 0].tolist()
    assert [float(row["prediction"]) for row in predictions("t.parquet")] == pytest.approx(theirs, rel=1e-4)

    data = {"table": {"path": "t.parquet", "target": "price"}}
    for name, *source in [("b", pretrained(KEY, "out")), ("c", pretrained(KEY), "load_path=out/model.safetensors")]:
        fit_text(source[0], data, *source[1:], "lr=0", f"run_name={name}")
        again = predictions("t.parquet", checkpoint=f"{name}/checkpoints/latest-rank0")
        assert [float(row["prediction"]) for row in again] == pytest.approx(theirs, rel=1e-4)


def test_glue_comes_from_the_hubs_files(hub):
    model, tokenizer = tiny(KEY, num_labels=3)
    labels = np.arange(40) % 3
    for split in ("train", "validation_matched"):
        write_parquet(f"files/mnli/{split}-00000-of-00001.parquet", premise=FIRST, hypothesis=SECOND, label=labels)
    hub.publish("datasets/nyu-mll/glue", "files")
    data = {"glue": {"task": "mnli", "max_seq_length": 48}}
    metrics = fit_text(pretrained(KEY), data, *scoring(data)).result["metrics"]
    inputs = encoded(tokenizer, FIRST, SECOND)
    assert_steps_match(model, batches(inputs, labels))
    assert metrics["metrics/eval/MatthewsCorrCoef"] == pytest.approx(
        matthews_corrcoef(labels, model(**inputs).logits.argmax(-1))
    )


def test_a_pretraining_checkpoint_brings_its_tokenizer_to_a_classifier():
    tiny("bert")
    Path("t.txt").write_text("\n".join(FIRST))
    fit_text(from_config("bert"), {"text": {"path": "t.txt", "seq_len": 16, "tokenizer": "base"}}, "run_name=b")
    Path("base").rename("gone")
    Path("SST-2").mkdir()
    Path("SST-2/train.tsv").write_text("".join(f"{text}\t{label}\n" for text, label in zip(FIRST, LABELS, strict=True)))
    data = {"glue": {"task": "sst2", "datadir": ".", "max_seq_length": 16}}
    error = fit_text(from_config(KEY), data, "load_path=b", "load_weights_only=true", code=3).err
    afresh = re.search(r"'(load_ignore_keys=.*)'", error)[1]
    assert afresh.startswith("load_ignore_keys=[bert.pooler.dense, classifier, cls.")
    assert "(40 samples)" in fit_text(from_config(KEY), data, "load_path=b", afresh).err


def test_a_stray_quote_in_unquoted_tsv_swallows_no_rows():
    rows = ["sentence\tlabel", '"an open quote\t1', "plain\t0", 'a closing one"\t1', '"two\nlines"\t0', "last\t1"]
    Path("train.tsv").write_text("\n".join(rows))
    assert (
        "(5 samples)"
        in fit_text(from_config(KEY), {"glue": {"task": "sst2", "datadir": ".", "max_seq_length": 40}}).err
    )


def test_a_column_without_any_text_is_refused():
    Path("t.csv").write_text("text,label\n" + " ,yes\n,no\n" * 20)
    data = {"table": {"path": "t.csv", "target": "label", "text": "text"}}
    assert "blank in every row" in fit_text(from_config(KEY), data, code=3).result["error"]


def test_rows_without_text_are_counted_in_training_and_in_evaluation():
    Path("t.csv").write_text("text,label\n" + "good day,yes\nbad night,no\n" * 20 + " ,yes\n,no\n")
    data = {"path": "t.csv", "target": "label", "text": "text"}
    assert "t.csv:42: the text is blank in 2 rows" in fit_text(from_config(KEY), {"table": data}).err
    dropped = fit_text(from_config(KEY), {"table": data | {"blanks": "drop"}}, "run_name=b").err
    assert "leaving out 2 rows" in dropped and "the text is blank" not in dropped
    Path("v.jsonl").write_text('{"text": "a fine day", "label": "yes"}\n{"label": "no"}\n')
    assert "v.jsonl:2: the text is blank in 1 row" in trainctl("eval", LATEST, "v.jsonl").err


def test_a_network_of_layers_classifies_text():
    Path("t.csv").write_text("text,label\n" + "good day,yes\nbad night,no\n" * 20)
    data = {"table": {"path": "t.csv", "target": "label", "text": "text", "tokenizer": "chars", "seq_len": 12}}
    fit_text("model={layers: [{embedding: 8}, mean, {linear: outputs}]}", data, "max_duration=3ep", "lr=1")
    assert column("a", "loss/train")[-1] < 0.2
    assert [row["prediction"] for row in predictions("t.csv")][:2] == ["yes", "no"]


@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        ({"table": {"path": "t.csv", "target": "label", "text": "txt"}}, 2, "did you mean text?"),
        ({"table": {"path": "t.csv", "target": "label", "text": "label"}}, 2, "one of the model's inputs"),
        ({"glue": {"task": "rte", "datadir": ".", "max_seq_length": 9}}, 3, "has no file like rte/train"),
        ({"glue": {"task": "rte", "split": "test"}}, 2, "have no labels"),
        ({"glue": {"task": "rte", "max_seq_length": 9}}, 5, "HF_HUB_OFFLINE is set"),
        ({"digits": {}}, 2, "takes tokens"),
    ],
)
def test_data_that_does_not_suit_gets_a_clear_error(data, code, message):
    Path("t.csv").write_text("text,label\n" + "good day,yes\nbad night,no\n" * 20)
    assert message in fit_text(from_config(KEY), data, code=code).result["error"]
