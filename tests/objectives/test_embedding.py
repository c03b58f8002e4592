"""Embeddings, against sentence-transformers."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import scipy.stats
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import evaluation, losses, modules

from gpus import GPU
from language import edit_json, fit_text, sentences, stored_weights, write_records
from ranks import ZERO_3
from support import LATEST, column, predictions, trainctl
from text_jobs import (
    BASE,
    TEN_STEPS,
    assert_resumes_and_ranks_agree,
    assert_ten_losses_match,
    eval_metrics,
    saved_model,
)

EMBEDDING = "objective=embedding"
PROMPTS = {"query": "the fox ", "document": "a dog sing "}
TEXTS = list(dict.fromkeys(sentences(260)))
QUERIES, MATCHES, NEGATIVES, OTHERS = (TEXTS[at : at + 40] for at in range(0, 160, 40))
SCORES = np.random.default_rng(0).integers(0, 11, 40) / 2
COLUMNS = {
    "pairs": {"anchor": QUERIES, "positive": MATCHES},
    "triplets": {"anchor": QUERIES, "positive": MATCHES, "negative": NEGATIVES},
    "scores": {"sentence1": QUERIES, "sentence2": MATCHES, "score": SCORES.tolist()},
    "classes": {"text": QUERIES, "label": [f"c{at % 5}" for at in range(40)]},
}
TABLE = {"table": {"path": "t.jsonl"}}


def write_columns(path, columns):
    write_records(path, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def sentence_model(pooling="mean", family="bert", normalizes=True, include_prompt=True, dropout=None, **settings):
    saved_model(transformers.AutoModel, family, "bare", **dict.fromkeys(dropout or [], 0.3))
    parts = [modules.Transformer("bare", max_seq_length=24), modules.Pooling(32, pooling, include_prompt)]
    model = SentenceTransformer(modules=parts + [modules.Normalize()] * normalizes, device="cpu", **settings)
    model.save("base", create_model_card=False)
    return model.eval()


def vectors(checkpoint, texts, *arguments):
    Path("new.txt").write_text("\n".join(texts) + "\n")
    trainctl("predict", checkpoint, "new.txt", "-o", "v.npy", *arguments)
    return np.load("v.npy")


def embedded(model, texts, prompt=None):
    return model(model.preprocess(texts, prompt=prompt))["sentence_embedding"]


@pytest.mark.parametrize(
    ("layout", "settings", "more"),
    [
        ("pairs", {"prompts": PROMPTS, "include_prompt": False}, []),
        ("triplets", {"normalizes": False, "family": "mpnet"}, ["grad_accum=3"]),
        ("scores", {"pooling": "cls"}, ["grad_accum=2"]),
    ],
)
def test_ten_steps_give_the_losses_of_sentence_transformers(layout, settings, more):
    model = sentence_model(**settings)
    write_columns("t.jsonl", COLUMNS[layout])
    fit_text(BASE, TABLE, EMBEDDING, *TEN_STEPS, *more)
    loss = (losses.CoSENTLoss if layout == "scores" else losses.MultipleNegativesRankingLoss)(model)
    texts = [own for name, own in COLUMNS[layout].items() if name != "score"]
    prompts = [model.prompts["query"], *[model.prompts["document"]] * 2]

    def loss_of(step):
        rows = slice(4 * step, 4 * step + 4)
        features = [model.preprocess(own[rows], prompt=prompt) for own, prompt in zip(texts, prompts, strict=False)]
        return loss(features, torch.tensor(SCORES[rows]))

    assert_ten_losses_match(model, loss_of)
    trainctl("export", LATEST, "-o", "out")
    opened = SentenceTransformer("out", device="cpu")
    assert vectors(LATEST, OTHERS, "--prompt", "query") == pytest.approx(opened.encode_query(OTHERS), abs=1e-5)
    assert opened.encode_document(OTHERS) == pytest.approx(model.encode_document(OTHERS), abs=1e-3)


def test_duplicates_and_texts_of_one_class_are_no_negatives():
    model = sentence_model()
    a, b, c, d, e, f, g = OTHERS[:7]

    def first_loss(queries, candidates, excluded):
        logits = 20 * embedded(model, queries) @ embedded(model, candidates).T
        for query, places in enumerate(excluded):
            logits[query, places] = -torch.inf
        return torch.nn.functional.cross_entropy(logits, torch.arange(len(queries))).item()

    # The first query has two matches. The third shares one of them, and the last is matched with the first query.
    write_columns("t.jsonl", {"query": [a, a, b, c], "pos": [d, e, d.upper(), a], "neg": [f, "", e, g]})
    fit_text(BASE, TABLE, EMBEDDING, "max_duration=1ba")
    expected = first_loss([a, a, b, c], [d, e, d, a, f, e, g], [[1, 2, 3, 5], [0, 2, 3, 5], [0], []])
    assert column("a", "loss/train") == pytest.approx([expected], abs=1e-4)

    # In a class of two texts, each is the other's partner.
    write_columns("t.jsonl", {"text": [a, b, c, d, e, f], "label": list("xxyzyz")})
    fit_text(BASE, TABLE, EMBEDDING, "max_duration=1ba", "run_name=b")
    expected = first_loss([a, b, c, d], [b, a, e, f], [[1], [0], [], []])
    assert column("b", "loss/train") == pytest.approx([expected], abs=1e-4)


def test_a_held_out_text_is_nobodys_partner():
    _, tokenizer = saved_model(transformers.AutoModel)
    words = [word for word in tokenizer.vocab if word.isalpha() and word.isascii()][:12]
    write_columns("t.jsonl", {"text": words, "label": list("xy" * 6)})
    fit_text(
        BASE,
        TABLE,
        EMBEDDING,
        "val_fraction=0.5",
        "max_duration=20ep",
        "train_batch_size=6",
        "validate_every_n_epochs=20",
    )
    before = transformers.AutoModel.from_pretrained("base").embeddings.word_embeddings.weight
    has_moved = (stored_weights()["embeddings.word_embeddings.weight"] != before).any(1)
    assert has_moved[tokenizer.convert_tokens_to_ids(words)].sum() == 6


@pytest.mark.parametrize(
    ("layout", "more"),
    [("triplets", ["grad_accum=2", ZERO_3]), ("scores", []), ("classes", ["grad_accum=auto", "lora=2"])],
)
def test_it_resumes_exactly_and_two_ranks_equal_one(layout, more):
    sentence_model()
    write_columns("t.jsonl", COLUMNS[layout])
    assert_resumes_and_ranks_agree(TABLE, EMBEDDING, "optimizer={sgd: {lr: 0.003}}", *more)


def test_the_mirror_image_of_a_trained_pair_is_not_scored():
    sentence_model()
    write_columns("t.jsonl", COLUMNS["pairs"])
    write_columns("v.jsonl", {"anchor": MATCHES[:3] + OTHERS[:5], "positive": QUERIES[:3] + NEGATIVES[:5]})
    assert eval_metrics(fit_text(BASE, TABLE, EMBEDDING, "val_dataset={table: {path: v.jsonl}}"))["samples"] == 5


def test_a_rank_without_samples_changes_nothing():
    sentence_model()
    write_columns("t.jsonl", {name: texts[:5] for name, texts in COLUMNS["pairs"].items()})
    data = {"table": {"path": "t.jsonl", "drop_last": False}}
    fit_text(BASE, data, EMBEDDING, "optimizer={sgd: {lr: 0.003}}")
    fit_text(BASE, data, EMBEDDING, "optimizer={sgd: {lr: 0.003}}", "run_name=b", "-n", "2")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), abs=1e-4)


def test_under_dropout_the_cached_gradient_is_that_of_the_loss():
    """A small step of gradient descent lowers the loss by the rate times the gradient's squared norm."""
    sentence_model(dropout=["hidden_dropout_prob", "attention_probs_dropout_prob"])
    write_columns("t.jsonl", COLUMNS["pairs"])
    usual = EMBEDDING, "max_duration=1ba", "train_batch_size=12", "grad_accum=3", "optimizer={sgd: {lr: 2.0e-5}}"
    fit_text(BASE, TABLE, *usual)
    before = transformers.AutoModel.from_pretrained("base").state_dict()
    squared_step = sum((weight - before[name]).square().sum().item() for name, weight in stored_weights().items())
    trainctl("export", LATEST, "-o", "out")
    fit_text(BASE.replace("base", "out"), TABLE, *usual, "run_name=b")
    assert column("a", "loss/train")[0] - column("b", "loss/train")[0] == pytest.approx(squared_step / 2e-5, rel=0.05)


def searched(model, queries, corpus, relevant):
    """Texts are their own ids."""
    depths = {"accuracy_at_k": [1, 10], "precision_recall_at_k": [1, 10, 100]}
    texts = [{text: text for text in own} for own in (queries, corpus)]
    found = evaluation.InformationRetrievalEvaluator(*texts, relevant, **depths)(model)
    names = ["NDCGAt10", "MRRAt10", "AccuracyAt1", "AccuracyAt10", "RecallAt1", "RecallAt10", "RecallAt100"]
    return {name: found["cosine_" + name.lower().replace("at", "@")] for name in names} | {"samples": 40}


def test_the_metrics_are_those_of_sentence_transformers():
    model = sentence_model(normalizes=False)

    def ours(columns, *more):
        write_columns("v.jsonl", columns)
        return eval_metrics(trainctl("eval", "base", "v.jsonl", "eval_batch_size=7", *more))

    # Each query has two matches, of which one shares its words.
    queries = QUERIES[:20] * 2
    matches = [f"{text} box" for text in QUERIES[:20]] + MATCHES[:20]
    relevant = {query: {matches[at], matches[at + 20]} for at, query in enumerate(queries[:20])}
    write_columns("corpus.jsonl", {"text": TEXTS[120:] + MATCHES[:5]})
    found = ours({"query": queries, "positive": matches, "negative": NEGATIVES}, "val_dataset.corpus=corpus.jsonl")
    assert found == pytest.approx(searched(model, queries, matches + NEGATIVES + TEXTS[120:], relevant))
    assert 0 < found["RecallAt100"] < 1

    labels = COLUMNS["classes"]["label"]
    write_columns("corpus.jsonl", {"text": OTHERS, "label": labels})
    relevant = {query: set(OTHERS[at % 5 :: 5]) for at, query in enumerate(QUERIES)}
    assert ours(COLUMNS["classes"], "val_dataset.corpus=corpus.jsonl") == pytest.approx(
        searched(model, QUERIES, OTHERS, relevant)
    )
    nearest = model.similarity(*[model.encode(QUERIES)] * 2).fill_diagonal_(-1).argmax(1)
    assert ours(COLUMNS["classes"])["AccuracyAt1"] == pytest.approx(np.mean(np.array(labels)[nearest] == labels))

    cosines = model.similarity_pairwise(model.encode(QUERIES), model.encode(MATCHES))
    assert ours(COLUMNS["scores"])["SpearmanCorrCoef"] == pytest.approx(
        scipy.stats.spearmanr(cosines, SCORES).statistic
    )


@pytest.mark.parametrize(
    "settings",
    [
        {
            "pooling": ("max", "cls", "mean_sqrt_len_tokens", "weightedmean"),
            "family": "modernbert",
            "normalizes": False,
        },
        {"pooling": "lasttoken", "family": "llama", "prompts": PROMPTS, "default_prompt_name": "document"},
        {"family": "distilbert", "prompts": PROMPTS, "default_prompt_name": "query", "include_prompt": False},
    ],
)
def test_pooling_and_prompts_follow_the_models_files(settings):
    model = sentence_model(**settings)
    texts = [*OTHERS[:6], " ".join(OTHERS)]
    assert vectors("base", texts) == pytest.approx(model.encode(texts), abs=2e-5)
    trainctl("export", "base", "-o", "out")
    assert SentenceTransformer("out", device="cpu").encode(texts) == pytest.approx(model.encode(texts), abs=2e-5)


def test_a_published_model_gives_its_vectors(on_hub):
    name = on_hub("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["How do I locate my card?", "", "Zoë paid 5 € in Łódź. " * 60]
    assert vectors(name, texts) == pytest.approx(SentenceTransformer(name, device="cpu").encode(texts), abs=1e-5)


def test_vectors_are_written_in_every_format():
    model = sentence_model()
    write_columns("new.jsonl", {"id": ["a", "b", "c"], "text": OTHERS[:3]})
    for name in ("v.npy", "v.parquet", "v.jsonl", "v.csv") * 2:
        trainctl("predict", "base", "new.jsonl", "-o", name, "--batch_size", "2")
    matrix = np.load("v.npy")
    assert matrix == pytest.approx(model.encode(OTHERS[:3]), abs=1e-5)
    lines = [json.loads(line) for line in Path("v.jsonl").read_text().splitlines()]
    for rows in (lines, pyarrow.parquet.read_table("v.parquet").to_pylist()):
        assert [row["id"] for row in rows] == ["a", "b", "c"]
        assert np.array_equal(np.float32([row["embedding"] for row in rows]), matrix)
    assert np.array_equal(np.loadtxt("v.csv", np.float32, delimiter=",", skiprows=1, usecols=range(1, 33)), matrix)

    np.save("mine.npy", matrix)
    assert "is no earlier file" in trainctl("predict", "base", "new.jsonl", "-o", "mine.npy", code=2).err


def test_a_model_that_has_learnt_prompts_is_not_used_without_them():
    saved_model(transformers.AutoModel)
    write_columns("t.jsonl", COLUMNS["pairs"])
    fit_text(BASE, TABLE, "objective={embedding: {query_prompt: 'the fox '}}")
    assert "--prompt: missing" in trainctl("predict", LATEST, "-", input="a dog\n", code=2).err
    as_trained = [list(map(float, row.values())) for row in predictions("t.jsonl", "--text", "anchor")]
    assert vectors(LATEST, QUERIES, "--prompt", "query") == pytest.approx(np.array(as_trained), abs=1e-6)
    assert vectors(LATEST, ["the fox " + QUERIES[0]], "--prompt", "none")[0] == pytest.approx(as_trained[0], abs=1e-6)


def test_a_gpu_gives_the_cpus_losses_and_scores(gpus):
    sentence_model(pooling=("max", "mean"))
    write_columns("t.jsonl", COLUMNS["triplets"])
    usual = EMBEDDING, "val_fraction=0.3", "grad_accum=2", "optimizer={sgd: {lr: 0.003}}"
    on_cpu = fit_text(BASE, TABLE, *usual)
    assert fit_text(BASE, TABLE, *usual, "run_name=b", *GPU).result["metrics"] == pytest.approx(
        on_cpu.result["metrics"], abs=1e-3
    )


def test_what_would_be_misread_is_refused():
    sentence_model()
    write_columns("t.jsonl", COLUMNS["scores"])
    both = {"table": {"path": "t.jsonl", "text": ["sentence1", "sentence2"]}}
    assert "target: missing, though t.jsonl has a column score" in fit_text(BASE, both, EMBEDDING, code=2).err
    write_columns("words.jsonl", COLUMNS["scores"] | {"score": ["1", "neutral"] * 20})
    assert 'words.jsonl:2: column score: "neutral"' in trainctl("eval", "base", "words.jsonl", code=3).err

    edit_json("base/config_sentence_transformers.json", similarity_fn_name="manhattan")
    assert 'the similarity "manhattan" is not built' in fit_text(BASE, TABLE, EMBEDDING, code=3).err
    listed = json.loads(Path("base/modules.json").read_text())
    Path("base/modules.json").write_text(
        json.dumps([*listed, {"path": "3_Dense", "type": "sentence_transformers.models.Dense"}])
    )
    assert "base/modules.json: has the module Dense" in fit_text(BASE, TABLE, EMBEDDING, code=3).err
