"""Rerankers, against sentence-transformers and scikit-learn."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sklearn.metrics import ndcg_score

from language import edit_json, fit_text, sentences, write_records
from support import LATEST, predictions, trainctl
from text_jobs import (
    BASE,
    TEN_STEPS,
    assert_resumes_and_ranks_agree,
    assert_ten_losses_match,
    eval_metrics,
    saved_model,
)

RERANKING = "objective=reranking"
TABLE = {"table": {"path": "t.jsonl", "text": ["query", "passage"], "target": "label", "seq_len": 32}}
PAIRS = list(zip(sentences(5) * 12, sentences(60, seed=1, most=30), strict=True))
GRADES = np.random.default_rng(0).integers(0, 4, 60)


def write_pairs(labels):
    rows = zip(PAIRS, labels, strict=True)
    write_records("t.jsonl", [{"query": query, "passage": passage, "label": label} for (query, passage), label in rows])


def reranker(**settings):
    saved_model(transformers.AutoModelForSequenceClassification, num_labels=1, **settings)
    return CrossEncoder("base", max_length=32, device="cpu")


@pytest.mark.parametrize("settings", [{}, {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}])
def test_ten_steps_give_the_losses_of_cross_encoder_which_opens_the_export(settings):
    model = reranker(**settings)
    write_pairs((GRADES > 1).tolist())
    fit_text(BASE, TABLE, RERANKING, *TEN_STEPS)

    def loss(step):
        rows = slice(4 * step, 4 * step + 4)
        return BinaryCrossEntropyLoss(model)(list(zip(*PAIRS[rows], strict=True)), torch.tensor(GRADES[rows] > 1))

    assert_ten_losses_match(model, loss)
    trainctl("export", LATEST, "-o", "out")
    scores = [float(row["prediction"]) for row in predictions("t.jsonl")]
    assert scores == pytest.approx(CrossEncoder("out", device="cpu").predict(PAIRS), abs=1e-5)


def test_mrr_and_ndcg_are_means_over_the_queries():
    scores = reranker().predict(PAIRS).reshape(12, 5).T
    write_pairs(GRADES.tolist())
    found = eval_metrics(trainctl("eval", "base", "t.jsonl", RERANKING, "val_dataset.seq_len=32", "eval_batch_size=7"))
    grades = GRADES.reshape(12, 5).T
    assert found["NDCGAt10"] == pytest.approx(ndcg_score(grades, scores, k=10))
    first_relevant = (np.take_along_axis(grades, np.argsort(-scores), 1) >= 2).argmax(1)
    assert found["MRRAt10"] == pytest.approx(np.mean(1 / (1 + first_relevant)))


def test_it_resumes_exactly_two_ranks_equal_one_and_whole_queries_are_held_out():
    reranker()
    write_pairs(GRADES.tolist())
    assert_resumes_and_ranks_agree(TABLE, RERANKING)
    assert eval_metrics(trainctl("eval", LATEST))["samples"] % 12 == 0


def test_pairs_with_nothing_to_rank_are_refused():
    reranker()
    write_pairs([at % 5 > 1 for at in range(60)])
    assert "has no query with passages of different relevance" in fit_text(BASE, TABLE, RERANKING, code=2).err


def test_each_file_is_scored_on_its_own_scale_and_a_mark_for_unjudged_pairs_is_refused():
    reranker()
    write_pairs(GRADES.tolist())
    expected = eval_metrics(trainctl("eval", "base", "t.jsonl", RERANKING, "val_dataset.seq_len=32"))
    write_pairs((GRADES > 1).tolist())
    fit_text(BASE, TABLE, RERANKING, "optimizer={sgd: {lr: 1.0e-12}}")
    write_pairs((GRADES + 1).tolist())
    assert eval_metrics(trainctl("eval", LATEST, "t.jsonl", "val_dataset.held_out=false")) == pytest.approx(expected)
    write_pairs((GRADES - 1).tolist())
    assert "has both -1 and 0" in fit_text(BASE, TABLE, RERANKING, "run_name=b", code=2).err


def test_cross_encoder_opens_a_chat_decoder_without_a_padding_token():
    saved_model(transformers.AutoModel, "llama", pad_token_id=None)
    edit_json("base/tokenizer_config.json", pad_token=None)
    Path("base/chat_template.jinja").write_text("{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}")
    write_pairs(GRADES.tolist())
    fit_text(BASE, TABLE, RERANKING)
    trainctl("export", LATEST, "-o", "out")
    scores = [float(row["prediction"]) for row in predictions("t.jsonl")]
    assert scores == pytest.approx(CrossEncoder("out", device="cpu").predict(PAIRS), abs=1e-4)
