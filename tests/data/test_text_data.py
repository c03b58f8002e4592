"""`text`: plain files, records, pairs and token files."""

import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from language import (
    assert_steps_match,
    cached_ids,
    fit_text,
    from_config,
    padded,
    pretrained,
    sentences,
    tiny,
    write_records,
)
from support import (
    LATEST,
    ROOT,
    SHAKESPEARE,
    assert_same_run,
    assert_same_training,
    column,
    needs_shakespeare,
    preprocessing,
    resolved,
    trainctl,
    trains_to_a_score,
)

GPT = from_config("gpt2")
TEXT = "Déjà vu, “again”.\nA second line!\n" * 20


def text(path="t.txt", **settings):
    return {"text": {"path": path, "seq_len": 8} | settings}


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        gzip.compress(TEXT.encode()),
    ],
    ids=["bom", "utf-16", "windows-1252", "crlf", "cr", "gzip"],
)
def test_a_text_reads_the_same_however_it_was_saved(saved):
    Path("t.txt").write_bytes(saved)
    fit_text(GPT, text(), "--dry-run")
    assert bytes(cached_ids()).decode() == TEXT


def test_the_files_of_a_folder_and_the_records_of_a_file_are_documents():
    _, tokenizer = tiny("gpt2")
    documents = [f" {line}\n\n " for line in sentences(12)]
    expected = [token for ids in tokenizer(documents).input_ids for token in [*ids, tokenizer.eos_token_id]]
    for number, document in enumerate(documents):
        Path(f"docs/{number // 5}").mkdir(parents=True, exist_ok=True)
        Path(f"docs/{number // 5}/{number:02}.txt").write_text(document)
    Path("docs/.DS_Store").write_bytes(b"\0\0")
    write_records("t.jsonl", [{"id": 1, "body": document} for document in documents] + [{"id": 2}])
    for data in (text("docs"), text("t.jsonl", field="body")):
        ran = fit_text(pretrained("gpt2"), data, "--dry-run")
        assert cached_ids() == expected
    for again in (ran, fit_text(pretrained("gpt2"), data, "--dry-run")):
        assert "t.jsonl:13: leaving out 1 record with no body" in again.err


def test_records_without_a_prompt_are_reported():
    write_records("t.jsonl", [{"prompt": "a", "completion": "b"}] * 4 + [{"question": "a", "completion": "b"}] * 3)
    assert "t.jsonl:5: leaving out 3 records with no prompt" in fit_text(GPT, text("t.jsonl")).err


def test_only_completions_are_learnt_and_only_real_tokens_are_counted():
    model, tokenizer = tiny("llama")
    pairs = [
        {"prompt": f"{a}: ", "completion": b} for a, b in zip(sentences(12, 1, 5), sentences(12, 2, 6), strict=True)
    ]
    write_records("t.jsonl", pairs)
    result = fit_text(pretrained("llama"), {"text": {"path": "t.jsonl"}}, "grad_accum=2").result

    prompts = tokenizer([pair["prompt"] for pair in pairs]).input_ids
    ends = [[*tokenizer(pair["completion"]).input_ids[1:], tokenizer.eos_token_id] for pair in pairs]
    rows = [prompt + end for prompt, end in zip(prompts, ends, strict=True)]
    labels = [[-100] * len(prompt) + end for prompt, end in zip(prompts, ends, strict=True)]
    assert_steps_match(model, [padded(rows[at : at + 4], labels[at : at + 4]) for at in (0, 4, 8)])
    assert result["token"] == sum(map(len, rows))


def test_pairs_that_are_too_long_are_counted_and_a_batch_without_targets_does_no_harm():
    write_records("t.jsonl", [{"prompt": "x" * length, "completion": "yyy"} for length in [20] * 4 + [7] + [2] * 7])
    assert "cuts 5 of 12 records short, and leaves 4 without" in fit_text(GPT, text("t.jsonl")).err
    assert [loss > 0 for loss in column("a", "loss/train")] == [False, True, True]


def test_a_run_and_its_schedule_can_be_measured_in_tokens():
    Path("t.txt").write_text(TEXT)
    result = fit_text(GPT, text(), "max_duration=128tok", "schedulers={linear_decay: {}}", "save_interval=64tok").result
    assert (result["batch"], result["token"]) == (4, 128)
    assert column("a", "lr") == pytest.approx([0.1, 0.075, 0.05, 0.025])


def test_shuffled_text_resumes_exactly_whatever_the_workers():
    Path("t.txt").write_text(TEXT)
    settings = GPT, text(shuffle=True), "max_duration=2ep", "val_fraction=0.2"
    fit_text(*settings, "run_name=b", "num_workers=0")
    fit_text(*settings, "--pause-at", "1ep", code=75)
    fit_text(*settings, "--resume")
    assert_same_run("a", "b")


def test_a_corpus_is_tokenised_once_and_again_when_it_changes():
    Path("t.txt").write_text(TEXT)
    fit_text(GPT, text(), "--dry-run")
    [cache] = Path("cache/trainctl/tokens").glob("*.tokens")
    first = cache.stat().st_ino, cache.stat().st_mtime_ns
    fit_text(GPT, text(seq_len=4), "--dry-run")
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == first

    before = Path("t.txt").stat()
    Path("t.txt").write_text(TEXT.replace("A", "B"))
    os.utime("t.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    fit_text(GPT, text(), "--dry-run")
    assert bytes(cached_ids()).decode() == TEXT.replace("A", "B")
    cache.write_bytes(cache.read_bytes()[:100])
    fit_text(GPT, text(), "--dry-run")
    assert bytes(cached_ids()).decode() == TEXT.replace("A", "B")


@pytest.mark.parametrize("kind", ["uint16", "uint32"])
def test_nanogpts_files_train_as_their_text_does(kind):
    Path("t.txt").write_text(TEXT)
    characters = sorted(set(TEXT))
    np.array([characters.index(character) for character in TEXT], kind).tofile("train.bin")
    fit_text(GPT, text(tokenizer="chars"), "run_name=text")
    assert "will not be able to generate" in fit_text(GPT, text("train.bin", token_type=kind)).err
    assert column("a", "loss/train") == column("text", "loss/train")
    assert "trained on ids alone" in trainctl("generate", LATEST, code=3).err

    Path("meta.pkl").write_bytes(pickle.dumps({"vocab_size": len(characters), "itos": dict(enumerate(characters))}))
    fit_text(GPT, text("train.bin", token_type=kind), "run_name=b")
    assert_same_training("b", "text")


def test_evaluation_text_takes_the_training_texts_characters_and_may_have_another_length():
    Path("t.txt").write_text(TEXT)
    Path("v.txt").write_text(TEXT + "Z")
    ran = fit_text(GPT, text(tokenizer="chars"), "val_dataset={text: {path: v.txt, seq_len: 20}}")
    assert 'no token for 1 character, such as "Z"' in ran.err
    assert ran.result["metrics"]["metrics/eval/samples"] == (len(TEXT) - 1) // 20
    assert preprocessing()["num_classes"] == len(set(TEXT))
    other = "val_dataset={text: {path: v.txt, tokenizer: bytes}}"
    assert "trained with the tokenizer chars" in trainctl("eval", LATEST, other, code=2).err


@pytest.mark.parametrize(
    ("name", "contents", "settings", "code", "message"),
    [
        ("t.txt", b"", {}, 3, "has 0 tokens, too few"),
        ("t.txt", b"", {"tokenizer": "chars"}, 3, "has no text"),
        ("t.txt", b"short", {}, 3, "add text, or lower seq_len"),
        ("t.txt", b"\x89PNG\0\0\0" * 20, {}, 3, "is not text"),
        ("t.txt", TEXT.encode(), {"mlm_probability": 0.2}, 2, "does not predict masked tokens"),
        ("t.txt", TEXT.encode(), {"format": "plain", "field": "x"}, 2, "means nothing to the format plain"),
        ("t.jsonl", b'{"body": "x"}\n', {}, 2, "name one of body"),
        ("t.jsonl", b'{"text": "x"}\n{"text": \n', {}, 3, "t.jsonl:2"),
        ("t.jsonl", b'{"prompt": "far too long", "completion": "x"}\n', {}, 2, "shorter than every prompt"),
        ("t.bin", b"abc", {}, 3, "not a multiple of 2 bytes"),
        ("t.bin", b"ab" * 100, {"tokenizer": "bytes"}, 3, "holds the id 25185"),
    ],
)
def test_text_that_cannot_be_used_gets_a_clear_error(name, contents, settings, code, message):
    Path(name).write_bytes(contents)
    assert message in fit_text(GPT, text(name, **settings), code=code).result["error"]


@pytest.mark.parametrize("name", ["book.txt", "book.jsonl", "book.bin"])
def test_init_drafts_a_recipe_that_trains_on_text(name):
    lines = sentences(300)
    Path("book.txt").write_text("\n".join(lines))
    write_records("book.jsonl", [{"text": line} for line in lines])
    np.arange(5000, dtype=np.uint16).clip(0, 50).tofile("book.bin")
    trainctl("init", name, "-o", "r.yaml")
    trainctl("fit", "r.yaml", "max_duration=12ba", "run_name=a", "output_dir=.")
    losses = column("a", "loss/train")
    assert losses[-1] < 0.8 * losses[0]


def test_init_drafts_fine_tuning_for_pairs_and_for_labelled_sentences():
    write_records("pairs.jsonl", [{"prompt": "a", "completion": line} for line in sentences(20)])
    Path("labelled.tsv").write_text("".join(f"{line}\t{at % 2}\n" for at, line in enumerate(sentences(50, most=20))))
    trainctl("init", "pairs.jsonl", "-o", "pairs.yaml")
    tiny("llama", max_position_embeddings=128)
    trainctl("fit", "pairs.yaml", "model.name=base", "max_duration=2ba")
    trainctl("init", "labelled.tsv", "-o", "labelled.yaml")
    assert resolved("labelled.yaml")["model"]["from_pretrained"]["name"]
    tiny("bert_classification", max_position_embeddings=128)
    trainctl("fit", "labelled.yaml", "model.name=base", "max_duration=2ba")


@needs_shakespeare
@trains_to_a_score
def test_the_shakespeare_recipe_learns():
    recipe = ROOT / "recipes/shakespeare.yaml"
    metrics = trainctl("fit", recipe, f"path={SHAKESPEARE}", "max_duration=120ba", "eval_subset_num_batches=10").result[
        "metrics"
    ]
    # The entropy of its characters taken one by one is 3.31.
    assert metrics["metrics/eval/HFCrossEntropy"] < 2.8


@needs_shakespeare
@trains_to_a_score
def test_the_fast_shakespeare_recipe_reaches_nanogpts_loss():
    metrics = trainctl("fit", ROOT / "recipes/shakespeare_fast.yaml", f"path={SHAKESPEARE}").result["metrics"]
    assert metrics["metrics/eval/samples"] >= 111_540 // 64  # All of the text's last tenth.
    assert metrics["metrics/eval/HFCrossEntropy"] <= 1.88
