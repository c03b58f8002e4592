"""A pretrained classifier's head goes on meaning what it meant in `transformers`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sklearn.metrics import f1_score

from language import edit_json, exported, fit_text, pretrained, sentences, stored_weights, tiny, write_records
from support import LATEST, column, predictions, scoring, trainctl

KEY = "bert_classification"
TEXTS = sentences(12, 1, 12)
TABLE = {"table": {"path": "t.jsonl", "target": "label", "text": "text"}}
STILL = "lr=0", "max_duration=1ba", "train_batch_size=12"


def classifier(*names, **settings):
    """Gives its logits for TEXTS."""
    model, tokenizer = tiny(KEY, id2label=dict(enumerate(names)), **settings)
    return model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.detach()


def write_labels(labels):
    write_records("t.jsonl", [{"text": text, "label": labels[at % len(labels)]} for at, text in enumerate(TEXTS)])


def assert_loss(logits, outputs):
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(outputs * (12 // len(outputs))))
    assert column("a", "loss/train") == pytest.approx([expected.item()], rel=1e-5)


@pytest.mark.parametrize(
    ("head", "labels", "outputs"),
    [
        (["POSITIVE", "NEGATIVE"], ["negative", "positive"], [1, 0]),
        (["positive", "neutral", "negative"], ["negative", "positive"], [2, 0]),
        (["positive", "negative"], [0, 1], [0, 1]),
        (["1", "0"], [0, 1], [1, 0]),
        (["LABEL_0", "LABEL_1"], [True, False], [1, 0]),
    ],
)
def test_each_label_gets_the_output_that_the_head_has_for_it(head, labels, outputs):
    logits = classifier(*head)
    write_labels(labels)
    fit_text(pretrained(KEY), TABLE, *STILL)
    assert_loss(logits, outputs)
    if isinstance(labels[0], str):
        assert [row["prediction"] for row in predictions("t.jsonl")] == [head[at].lower() for at in logits.argmax(-1)]
    if head[0] != "LABEL_0":
        assert exported(KEY).config.id2label == dict(enumerate(head))


@pytest.mark.parametrize("head", [["LABEL_0", "LABEL_1"], ["pos", "neg"]])
def test_a_head_that_fits_but_has_other_names_must_be_named_or_replaced(head):
    logits = classifier(*head)
    write_labels(["bad", "good"])
    error = fit_text(pretrained(KEY), TABLE, *STILL, code=2).result["error"]
    assert "new_head: true" in error
    assert "config_overrides={id2label: {0: bad, 1: good}}" in error

    fit_text(pretrained(KEY), TABLE, *STILL, "config_overrides={id2label: {0: good, 1: bad}}")
    assert_loss(logits, [1, 0])
    fit_text(pretrained(KEY, new_head=True), TABLE, *STILL, "save_overwrite=true")
    assert not stored_weights()["classifier.bias"].any()
    assert exported(KEY).config.id2label == {0: "bad", 1: "good"}


@pytest.mark.parametrize(("head", "labels"), [("LABEL_0", [1, 0]), ("bad", ["bad", "good"])])
def test_a_reranker_keeps_its_one_score(head, labels):
    logits = classifier(head)
    write_labels(labels)
    metrics = fit_text(pretrained(KEY), TABLE, *STILL, *scoring(TABLE)).result["metrics"]
    expected = torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 0], torch.tensor([1.0, 0.0] * 6)).item()
    assert column("a", "loss/train") == pytest.approx([expected], rel=1e-5)
    assert trainctl("eval", LATEST).result["metrics"].items() <= metrics.items()
    assert exported(KEY).config.id2label == {0: head}


def test_a_head_with_one_output_is_kept_for_whole_ratings():
    logits = classifier("score", problem_type="regression")
    write_labels([1, 2, 5])
    fit_text(pretrained(KEY), TABLE, *STILL)
    assert [float(row["prediction"]) for row in predictions("t.jsonl")] == pytest.approx(
        logits[:, 0].tolist(), abs=1e-4
    )


def test_a_pair_has_no_token_types_if_its_tokenizer_gives_none():
    model, _ = tiny(KEY)
    edit_json("base/tokenizer_config.json", model_input_names=["input_ids", "attention_mask"])
    inputs = transformers.AutoTokenizer.from_pretrained("base")(
        TEXTS, ["the fox"] * 12, padding=True, return_tensors="pt"
    )
    write_records("t.jsonl", [{"a": a, "b": "the fox", "label": at % 2} for at, a in enumerate(TEXTS)])
    fit_text(pretrained(KEY), {"table": TABLE["table"] | {"text": ["a", "b"]}}, *STILL)
    assert_loss(model(**inputs).logits.detach(), [0, 1])


def test_a_head_for_another_kind_of_problem_is_not_taken_for_a_classifier():
    classifier("a", "b", problem_type="multi_label_classification")
    write_labels(["a", "b"])
    assert "trained for multi_label_classification" in fit_text(pretrained(KEY), TABLE, code=2).err
    edit_json("base/config.json", architectures=["BertForTokenClassification"])
    assert "new are classifier.weight" in fit_text(pretrained(KEY), TABLE, *STILL).err


def test_a_head_of_another_size_starts_afresh_and_its_export_has_the_new_count():
    classifier("a", "b")
    edit_json("base/config.json", num_labels=2)
    write_labels(["x", "y", "z"])
    assert "new are classifier.weight" in fit_text(pretrained(KEY), TABLE, *STILL).err
    assert exported(KEY).config.num_labels == 3
    assert "num_labels" not in json.loads(Path("out/config.json").read_text())


def test_glues_ids_follow_the_heads_names_in_training_and_in_eval():
    logits = classifier("POSITIVE", "NEGATIVE")
    write_records("sst2/train.jsonl", [{"sentence": text, "label": at % 2} for at, text in enumerate(TEXTS)])
    data = {"glue": {"task": "sst2", "datadir": ".", "max_seq_length": 48, "split": "train"}}
    fit_text(pretrained(KEY), data, *STILL, *scoring(data))
    assert_loss(logits, [1, 0])
    metrics = trainctl("eval", LATEST).result["metrics"]
    assert metrics["metrics/eval/Accuracy"] == pytest.approx(np.mean(logits.argmax(-1).numpy() == [1, 0] * 6))
    assert exported(KEY).config.id2label == {0: "POSITIVE", 1: "NEGATIVE"}
    evaluator = {
        "label": "dev",
        "eval_dataset": {"glue": data["glue"] | {"held_out": False}},
        "metric_names": ["BinaryF1Score"],
    }
    metrics = trainctl("eval", LATEST, f"evaluators={json.dumps({'evaluator': evaluator})}").result["metrics"]
    assert metrics["metrics/dev/BinaryF1Score"] == pytest.approx(f1_score([0, 1] * 6, 1 - logits.argmax(-1).numpy()))


def test_a_head_with_outputs_to_spare_is_kept_only_for_ids():
    logits = classifier("a", "b", "c")
    write_labels([0, 1])
    fit_text(pretrained(KEY, num_labels=3), TABLE, *STILL)
    assert_loss(logits, [0, 1])
    write_labels(["x", "y"])
    assert "new are classifier.weight" in fit_text(pretrained(KEY, num_labels=3), TABLE, *STILL, "run_name=b").err
