"""Entities, against transformers and seqeval."""

import json
from pathlib import Path

import datasets
import numpy as np
import peft
import pytest
import seqeval.metrics
import torch
import transformers
import yaml

from gpus import GPU
from language import fit_text, sentences, write_records
from support import LATEST, column, predictions, preprocessing, trainctl
from text_jobs import (
    BASE,
    TEN_STEPS,
    assert_resumes_and_ranks_agree,
    assert_ten_losses_match,
    eval_metrics,
    saved_model,
)

TAGGER = transformers.AutoModelForTokenClassification
TAGS = ["O", "B-ANIMAL", "I-ANIMAL", "B-JOB", "I-JOB"]
CONLL = {"tagged_text": {"path": "t.conll"}}


def tags_of(words):
    """A word's first letter decides its type, and a run of one type is one entity."""
    types = [{"d": "ANIMAL", "f": "ANIMAL", "z": "ANIMAL", "s": "JOB", "w": "JOB"}.get(word[0]) for word in words]
    return [f"{'BI'[own == before]}-{own}" if own else "O" for before, own in zip([None, *types], types, strict=False)]


def tagged(count, seed=0, most=12):
    return [(text.split(), tags_of(text.split())) for text in sentences(count, seed, most)]


def conll(rows, line="{} {}\n"):
    return "\n".join("".join(map(line.format, words, tags)) for words, tags in rows)


def spans_of(words, tags):
    starts = np.cumsum([0, *(len(word) + 1 for word in words)]).tolist()
    found = seqeval.metrics.sequence_labeling.get_entities(tags)
    return [(starts[first], starts[last + 1] - 1, kind) for kind, first, last in found]


def tagger(family="bert", tags=TAGS):
    return saved_model(TAGGER, family, id2label=dict(enumerate(tags)))


def first_subwords(tokens, row):
    words = tokens.word_ids(row)
    return [at for at, word in enumerate(words) if word is not None and word not in words[:at]]


def entities(*arguments, checkpoint=LATEST, **options):
    lines = trainctl("predict", checkpoint, *arguments, "--format", "jsonl", **options).out.splitlines()
    return [json.loads(line)["prediction"] for line in lines]


def assert_pipeline_agrees(checkpoint, folder, texts):
    Path("new.txt").write_text("\n".join(texts) + "\n")
    pipeline = transformers.pipeline("token-classification", str(folder), aggregation_strategy="first", device="cpu")
    found = entities("new.txt", checkpoint=checkpoint)
    assert sum(map(len, found)) > len(texts)
    for text, ours, theirs in zip(texts, found, pipeline(texts), strict=True):
        expected = [(own["entity_group"], text[own["start"] : own["end"]], own["start"], own["end"]) for own in theirs]
        assert [(own["type"], own["text"], own["start"], own["end"]) for own in ours] == expected
        assert [own["score"] for own in ours] == pytest.approx([own["score"] for own in theirs], abs=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "mpnet", "modernbert", "gpt2", "llama"])
def test_ten_steps_give_the_losses_of_transformers(family):
    model, tokenizer = tagger(family)
    rows = tagged(40)
    Path("t.conll").write_text(conll(rows))
    fit_text(BASE, CONLL, *TEN_STEPS)

    def loss(step):
        own = rows[4 * step : 4 * step + 4]
        tokens = tokenizer([" ".join(words) for words, _ in own], padding=True, return_tensors="pt")
        labels = torch.full_like(tokens["input_ids"], -100)
        for row, (_, tags) in enumerate(own):
            labels[row, first_subwords(tokens, row)] = torch.tensor([TAGS.index(tag) for tag in tags])
        return model(**tokens, labels=labels).loss

    assert_ten_losses_match(model, loss)
    trainctl("export", LATEST, "-o", "out")
    opened, report = TAGGER.from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report
    assert list(opened.config.id2label.values()) == TAGS


def test_every_layout_of_the_same_entities_gives_the_same_run():
    tagger()
    rows = tagged(12)
    texts = [" ".join(words) for words, _ in rows]
    spans = [spans_of(*row) for row in rows]
    numbered = {"tokens": [words for words, _ in rows], "ner_tags": [list(map(TAGS.index, tags)) for _, tags in rows]}
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=TAGS)),
    }
    datasets.Dataset.from_dict(numbered, datasets.Features(features)).to_parquet("t.parquet")
    datasets.Dataset.from_dict(numbered).to_json("numbers.jsonl")
    Path("t.conll").write_text(conll(rows))
    iob1 = [(words, [tag.replace("B-", "I-") for tag in tags]) for words, tags in rows]
    Path("t.txt").write_bytes(
        ("-DOCSTART- -X- O\n\n# id = 1\n" + conll(iob1, "{} NN {}\n")).replace("\n", "\r\n").encode("utf-16")
    )
    Path("t.tsv").write_text(conll(rows, "7\t{0}\t{1}\tO\tann\n"))
    rejected = {"words": ["a"], "tags": ["B-JOB"], "answer": "reject"}
    write_records("lists.jsonl", [rejected, *({"words": words, "tags": tags} for words, tags in rows)])
    write_records("spacy.jsonl", [{"text": text, "entities": own} for text, own in zip(texts, spans, strict=True)])
    studio = [[{"start": a, "end": b, "labels": [kind]} for a, b, kind in own] for own in spans]
    Path("t.json").write_text(
        json.dumps([{"text": text, "label": own} for text, own in zip(texts, studio, strict=True)])
    )
    Path("t.csv").write_text(
        "text,spans\n" + "".join(f'{text},"{own}"\n' for text, own in zip(texts, spans, strict=True))
    )

    fit_text(BASE, CONLL)
    for path in ["t.txt", "t.tsv", "t.parquet", "numbers.jsonl", "lists.jsonl", "spacy.jsonl", "t.json", "t.csv"]:
        keys = {"path": path} | ({"tag_names": TAGS} if path == "numbers.jsonl" else {})
        fit_text(BASE, {"tagged_text": keys}, f"run_name={path}.run")
        assert column(f"{path}.run", "loss/train") == column("a", "loss/train"), path
        named = ["tag_names=" + json.dumps(TAGS)] if "tag_names" in keys else []
        assert yaml.safe_load(trainctl("init", path, *named).out)["objective"] == "token_classification"


@pytest.mark.parametrize("tags", [TAGS, ["O", *(f"{part}-{kind}" for kind in ("ANIMAL", "JOB") for part in "BIES")]])
def test_the_metrics_are_seqevals(tags):
    model, tokenizer = tagger(tags=tags)
    texts = sentences(200, most=6)
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        model.classifier.bias -= model(**tokens).logits[:, 1].mean(0)
        best = model(**tokens).logits.argmax(-1)
    model.save_pretrained("base")
    found = [[tags[tag] for tag in best[row, first_subwords(tokens, row)]] for row in range(len(texts))]
    random = np.random.default_rng(0)
    wanted = [[tag if random.random() < 0.7 else random.choice(tags) for tag in own] for own in found]
    Path("t.conll").write_text(conll(zip(map(str.split, texts), wanted, strict=True)))

    ours = eval_metrics(trainctl("eval", "base", "t.conll"))
    report = seqeval.metrics.classification_report(wanted, found, output_dict=True)
    for name, key in [("EntityF1", "f1-score"), ("EntityPrecision", "precision"), ("EntityRecall", "recall")]:
        assert ours[name] == pytest.approx(report["micro avg"][key])
        assert ours[f"{name}_JOB"] == pytest.approx(report["JOB"][key])
    assert ours["EntityMacroF1"] == pytest.approx(report["macro avg"]["f1-score"])
    assert 0.3 < ours["EntityF1"] < 0.9


def test_long_texts_lose_no_entity_between_windows():
    saved_model(transformers.AutoModel)
    # Without B, a tag depends on its word alone, and runs cross the windows' borders.
    plain = [(words, [tag.split("-")[-1] for tag in tags]) for words, tags in tagged(100, most=60)]
    Path("t.conll").write_text(conll(plain))
    long = [*tagged(2, seed=1, most=900), (["dog"] * 70, tags_of(["dog"] * 70))]
    write_records("long.jsonl", [{"text": " ".join(words), "spans": spans_of(words, tags)} for words, tags in long])
    settings = "max_duration=250ba", "optimizer={adamw: {lr: 0.01}}", "train_batch_size=16", "validate_every_n_epochs=0"
    ran = fit_text(BASE, {"tagged_text": {"path": "t.conll", "seq_len": 24, "stride": 10}}, *settings)
    assert "windows" in ran.err
    assert eval_metrics(trainctl("eval", LATEST, "long.jsonl"))["EntityF1"] == 1
    found = entities("long.jsonl", "--batch_size", "2")
    assert [[(own["start"], own["end"], own["type"]) for own in row] for row in found] == [
        spans_of(*row) for row in long
    ]


def test_predict_gives_the_entities_of_the_pipeline_on_the_export():
    tagger()
    Path("t.conll").write_text(conll(tagged(12)))
    fit_text(BASE, CONLL, "optimizer={sgd: {lr: 0.001}}")
    trainctl("export", LATEST, "-o", "out")
    assert_pipeline_agrees(LATEST, "out", [f"  {text.title()}, naïve  zebras" for text in sentences(8, seed=3)])
    assert entities("new.txt", checkpoint="out") == entities("new.txt")

    write_records("new.jsonl", [{"id": "x", "text": ""}, {"id": "y", "text": "  naïve fox\nand dog"}])
    for name in ("p.csv", "p.jsonl", "p.parquet") * 2:
        trainctl("predict", LATEST, "new.jsonl", "-o", name)
    rows = predictions("new.jsonl")
    assert list(rows[0]) == ["id", "type", "text", "start", "end", "score"]
    assert all(
        row["id"] == "y" and "  naïve fox\nand dog"[int(row["start"]) : int(row["end"])] == row["text"] for row in rows
    )
    assert datasets.Dataset.from_parquet("p.parquet", cache_dir="c")["start"] == [int(row["start"]) for row in rows]


def test_a_published_tagger_gives_the_entities_of_the_pipeline(on_hub):
    name = on_hub("dslim/bert-base-NER")
    texts = [
        "My name is Wolfgang Schäuble and I live in São Paulo, near the U.S. embassy.",
        "Hugging Face Inc. is based in DUMBO, New York City; Zoë O'Neill (Nintendo) 😀 visited Łódź.",
    ]
    assert_pipeline_agrees(name, name, texts)


def test_each_word_that_predict_will_see_learns_a_tag():
    tagger()
    Path("t.conll").write_text(conll([(["fox-dog", "a"], ["B-ANIMAL", "O"])] * 4))

    def labels(**keys):
        sample = fit_text(BASE, {"tagged_text": {"path": "t.conll", **keys}}, "--dry-run").err.split("first sample:")[1]
        return [token.split("/")[1] for token in sample.splitlines()[1].split() if "/" in token]

    assert labels() == ["B-ANIMAL", "I-ANIMAL", "I-ANIMAL", "O"]
    assert labels(label_tokens="first") == ["B-ANIMAL", "O"]


def test_a_trained_head_goes_on_only_if_it_has_the_datas_types():
    tagger(tags=["O", "B-PER", "I-PER", "B-JOB", "I-JOB"])
    Path("t.conll").write_text(conll(tagged(12)))
    assert "new are classifier.weight" in fit_text(BASE, CONLL).err
    assert preprocessing()["class_names"] == TAGS


def test_evaluation_data_takes_its_tags_from_the_training_datas_column():
    tagger()
    Path("t.conll").write_text(conll(tagged(12), "{} {} B-NP\n"))
    Path("v.conll").write_text(conll(tagged(12, seed=1), "{} {} B-NP\n"))
    ran = fit_text(
        BASE, {"tagged_text": {"path": "t.conll", "tag_column": 2}}, "val_dataset={tagged_text: {path: v.conll}}"
    )
    assert ran.result["metrics"]["baseline/eval/Accuracy"] < 0.8


def test_it_resumes_exactly_and_two_ranks_equal_one():
    tagger()
    Path("t.conll").write_text(conll(tagged(30, most=30)))
    assert_resumes_and_ranks_agree({"tagged_text": {"path": "t.conll", "seq_len": 16}}, "grad_accum=2")


def test_an_adapter_opens_in_peft_and_in_trainctl():
    _, tokenizer = saved_model(transformers.AutoModel)
    Path("t.conll").write_text(conll(tagged(12)))
    fit_text(BASE, CONLL, "lora=2")
    trainctl("export", LATEST, "-o", "whole")
    trainctl("export", LATEST, "-o", "adapter", "--adapter")
    adapted = peft.PeftModel.from_pretrained(TAGGER.from_pretrained("base", num_labels=5), "adapter")
    tokens = tokenizer("a lazy dog", return_tensors="pt")
    torch.testing.assert_close(
        adapted(**tokens).logits, TAGGER.from_pretrained("whole")(**tokens).logits, atol=1e-4, rtol=0
    )
    assert entities("t.conll", checkpoint="adapter") == entities("t.conll")


def test_a_gpu_gives_the_cpus_losses_and_entities(gpus):
    tagger()
    Path("t.conll").write_text(conll(tagged(20)))
    on_cpu = fit_text(BASE, CONLL, "val_fraction=0.3")
    on_gpu = fit_text(BASE, CONLL, "val_fraction=0.3", "run_name=b", *GPU)
    assert on_gpu.result["metrics"] == pytest.approx(on_cpu.result["metrics"], abs=1e-3)
    assert [len(own) for own in entities("t.conll", "--device", "gpu")] == [len(own) for own in entities("t.conll")]


GOOD = json.dumps({"text": "a fox", "spans": [[2, 5, "ANIMAL"]]}) + "\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "v.jsonl",
            '{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["a", "b"], "tags": ["O"]}',
            ":2: has 2 tokens but 1 tag;",
        ),
        ("v.conll", "a O\nb O\nfox\n", ":3: has 1 column where other lines have 2"),
        (
            "v.conll",
            "a O\n\nfox B-PLANT\n",
            ':3: the tag "B-PLANT" is none of the model\'s, whose types are ANIMAL, JOB',
        ),
        ("v.conll", "a O\nfox ANIMAL-B\n", ':2: the tag "ANIMAL-B" is neither O nor like B-PER'),
        ("v.csv", 'text,spans\n"a\r\nfox","[(3, 6, \'JOB\')]"\n', ":2: a text has a line break of two characters"),
        ("v.conll", "a O\nb 0\nfox B-ANIMAL\n", ':2: the tag "0" is neither O nor like B-ANIMAL'),
        (
            "v.jsonl",
            GOOD + '{"text": "naïve", "spans": [[0, 6, "JOB"]]}',
            ":2: the span from 0 to 6 lies outside its text",
        ),
        (
            "v.jsonl",
            GOOD + '{"text": "a b c", "spans": [[0, 3, "JOB"], [2, 5, "JOB"]]}',
            ':2: the spans "a b" and "b c" overlap',
        ),
        (
            "v.jsonl",
            '{"text": "a fox", "spans": [{"start": 2, "end": 4, "label": "JOB", "text": "fox"}]}',
            ':1: the span from 2 to 4 covers "fo"',
        ),
        ("v.jsonl", GOOD.replace("5", "4") * 3, ":1: 3 of 3 entities do not start and end with a word"),
    ],
)
def test_bad_data_gives_the_file_the_line_and_the_cause(name, text, message):
    tagger()
    Path("t.conll").write_text(conll(tagged(12)))
    Path(name).write_text(text)
    assert name + message in fit_text(BASE, CONLL, f"val_dataset={{tagged_text: {{path: {name}}}}}", code=3).err
