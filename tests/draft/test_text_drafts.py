"""Drafts that fine-tune a text encoder."""

import os
from pathlib import Path

import pytest
import transformers
import yaml

from language import sentences, write_records
from support import trainctl
from text_jobs import saved_model

ENGLISH = [f"what is the {text.replace('ï', 'i')} for" for text in sentences(40)]
GERMAN = [f"wo ist denn meine Karte Nummer {at} geblieben" for at in range(40)]
CHINESE = [f"我的银行卡到现在还没有收到第{at}次询问" for at in range(40)]


def draft(rows, *arguments, **options):
    write_records("t.jsonl", rows)
    ran = trainctl("init", "t.jsonl", *arguments, **options)
    Path("draft.yaml").write_text(ran.out)
    return yaml.safe_load(ran.out)


def labelled(texts):
    return [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("row", "arguments", "objective"),
    [
        (lambda at, text: {"anchor": text, "positive": text[5:]}, [], "embedding"),
        (lambda at, text: {"query": text, "pos": [text[5:]], "neg": ENGLISH[: 1 + at % 2]}, [], "embedding"),
        (lambda at, text: {"a": text, "b": text[5:], "score": at / 10}, ["objective=embedding"], "embedding"),
        (lambda at, text: {"message": text, "topic": at % 3}, ["--objective", "embedding"], "embedding"),
        (lambda at, text: {"query": ENGLISH[at // 4], "passage": text, "label": at % 2}, [], "reranking"),
        (lambda at, text: {"text": text, "entities": [[0, 4, "WH"]]}, [], "token_classification"),
    ],
)
def test_a_draft_goes_through_fit_predict_and_export(row, arguments, objective):
    recipe = draft([row(at, text) for at, text in enumerate(ENGLISH)], *arguments)
    assert recipe["objective"] == objective
    # A folder with the name of the draft's model stands in for it.
    saved_model(transformers.AutoModel, folder=recipe["model"]["from_pretrained"]["name"], max_position_embeddings=128)
    trainctl("fit", "draft.yaml", "run_name=a", "max_duration=1ep")
    first_text = [*recipe["train_dataset"].get("table", {}).get("text", [])][:1] if objective == "embedding" else []
    named = [word for name in first_text for word in ("--text", name)]
    assert len(trainctl("predict", "runs/a", "t.jsonl", "--format", "jsonl", *named).out.splitlines()) == 40
    trainctl("export", "runs/a", "-o", "out")


def test_the_backbone_suits_the_language():
    for texts, is_english in [(ENGLISH, True), (GERMAN, False), (CHINESE, False)]:
        name = draft(labelled(texts))["model"]["from_pretrained"]["name"]
        assert ("multilingual" in name or "xlm" in name) != is_english


def test_more_work_gets_a_smaller_backbone_and_a_longer_estimate():
    def chosen(texts):
        one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
        name = draft(labelled(texts), **one_core)["model"]["from_pretrained"]["name"]
        return name, Path("draft.yaml").read_text().splitlines()[1]

    name, estimate = chosen(ENGLISH)
    assert name == "FacebookAI/roberta-base"
    assert estimate.endswith("on this machine's 1 core.")
    name, estimate = chosen([text * 40 for text in ENGLISH] * 500)
    assert name == "sentence-transformers/all-MiniLM-L6-v2"
    assert "hours" in estimate
