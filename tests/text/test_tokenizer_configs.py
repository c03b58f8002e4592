"""A tokenizer's other files count as they do for `AutoTokenizer`, and its special tokens come once."""

import json
from pathlib import Path

import pytest
import torch
import transformers

from language import (
    assert_steps_match,
    cached_ids,
    edit_json,
    fit_text,
    from_config,
    padded,
    pretrained,
    sentences,
    tiny,
    trained_tokenizer,
    write_records,
)
from support import LATEST, column, probabilities, trainctl

TEXT = "The Quick naïve fox<new> 你好 <extra> zebras<|endoftext|> [MASK] sing"
DATA = {"text": {"path": "t.txt", "tokenizer": "base", "seq_len": 2}}
GPT = from_config("gpt2", n_embd=2, n_layer=1)


def save_tokenizer(kind, is_bare=False, **config):
    tokenizer = trained_tokenizer(kind)
    Path("base").mkdir()
    backend = tokenizer.backend_tokenizer
    backend.model.save("base") if is_bare else backend.save("base/tokenizer.json")
    Path("base/tokenizer_config.json").write_text(json.dumps(config))
    Path("t.txt").write_text(TEXT)
    return len(tokenizer)


def assert_pythons_ids(closing=0):
    """And Python gets the same from the export."""
    fit_text(GPT, DATA, "max_duration=1ba")
    theirs = transformers.AutoTokenizer.from_pretrained("base")
    ids = theirs(TEXT).input_ids
    assert cached_ids() == ids[: len(ids) - closing]
    trainctl("export", LATEST, "-o", "out")
    ours = transformers.AutoTokenizer.from_pretrained("out")
    assert ours(TEXT, TEXT).data == theirs(TEXT, TEXT).data
    assert (ours.model_max_length, ours.special_tokens_map) == (theirs.model_max_length, theirs.special_tokens_map)


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize(
    "config", [{"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False}]
)
def test_berts_config_wins_over_its_tokenizer_json(is_bare, config):
    save_tokenizer("bert", is_bare, tokenizer_class="BertTokenizer", model_max_length=33, **config)
    assert_pythons_ids(closing=1)


@pytest.mark.parametrize("is_bare", [False, True])
def test_gpt2s_config_is_obeyed_with_or_without_a_tokenizer_json(is_bare):
    save_tokenizer("gpt2", is_bare, add_prefix_space=True, add_bos_token=True, extra_special_tokens=["<extra>"])
    Path("base/config.json").write_text('{"model_type": "gpt2"}')
    assert_pythons_ids()


@pytest.mark.parametrize("place", ["added_tokens.json", "added_tokens_decoder"])
def test_added_tokens_that_tokenizer_json_lacks_get_their_ids(place):
    size = save_tokenizer("bert", tokenizer_class="BertTokenizer")
    if place == "added_tokens.json":
        Path("base", place).write_text(json.dumps({"<new>": size + 1, "<extra>": size}))
        Path("base/special_tokens_map.json").write_text('{"bos_token": "<extra>"}')
    else:
        edit_json("base/tokenizer_config.json", added_tokens_decoder={size: {"content": "<new>", "special": False}})
    assert_pythons_ids(closing=1)
    assert size in cached_ids()


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class: BertJapaneseTokenizer"),
        ({"split_special_tokens": True, "word_tokenizer_type": "mecab"}, "split_special_tokens, word_tokenizer_type"),
    ],
)
def test_a_class_or_key_that_is_not_implemented_is_refused_unless_the_file_itself_is_named(config, named):
    save_tokenizer("bert", **config)
    assert f"has {named}, which" in fit_text(GPT, DATA, code=3).result["error"]
    fit_text(GPT, DATA, "max_duration=1ba", "tokenizer=base/tokenizer.json")
    trainctl("export", LATEST, "-o", "out")
    assert cached_ids() == transformers.AutoTokenizer.from_pretrained("out")(TEXT).input_ids[:-1]


def test_a_classifiers_texts_are_truncated_and_framed_as_the_config_says():
    model, _ = tiny("bert_classification")
    edit_json("base/tokenizer_config.json", model_max_length=7, truncation_side="left")
    texts = sentences(12, 1, 12)
    write_records("t.jsonl", [{"text": text, "label": at % 2} for at, text in enumerate(texts)])
    fit_text(pretrained("bert_classification"), {"table": {"path": "t.jsonl", "target": "label"}}, "lr=0")
    tokenizer = transformers.AutoTokenizer.from_pretrained("base")
    expected = model(**tokenizer(texts, truncation=True, padding=True, return_tensors="pt")).logits.softmax(-1)
    Path("framed.txt").write_text("\n".join(f"[CLS] {text} [SEP]" for text in texts))
    for name in ("t.jsonl", "framed.txt"):
        assert probabilities(name) == pytest.approx(expected.detach().numpy(), abs=1e-5)


def test_pretrained_weights_are_not_trained_on_another_tokenizers_ids():
    tiny("gpt2")
    Path("t.txt").write_text(TEXT)
    data = {"text": {"path": "t.txt", "tokenizer": "bytes", "seq_len": 2}}
    assert "gives other ids than the pretrained model's" in fit_text(pretrained("gpt2"), data, code=2).err
    fit_text(pretrained("gpt2", tokenizer_name="bytes"), data, "--dry-run")


def test_a_pair_that_has_its_start_and_end_tokens_gets_no_second_ones():
    model, tokenizer = tiny("llama")
    ends = ["", "<|endoftext|>", "<|endoftext|>\n"] * 4
    pairs = list(zip(sentences(12, 1, 5), sentences(12, 2, 5), ends, strict=True))
    records = [{"prompt": "<s>" * (at % 2) + a, "completion": b + end} for at, (a, b, end) in enumerate(pairs)]
    write_records("t.jsonl", records)
    fit_text(pretrained("llama"), {"text": {"path": "t.jsonl"}})
    prompts = [tokenizer(a).input_ids for a, _, _ in pairs]
    answers = [tokenizer(b + (end or "<|endoftext|>"), add_special_tokens=False).input_ids for _, b, end in pairs]
    rows = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
    labels = [[-100] * len(prompt) + answer for prompt, answer in zip(prompts, answers, strict=True)]
    assert_steps_match(model, [padded(rows[at : at + 4], labels[at : at + 4]) for at in (0, 4, 8)])

    Path("lines.txt").write_text("the fox\n<s>the fox\n")
    expected = model(torch.tensor([tokenizer("the fox").input_ids])).logits[0, -1].softmax(-1).detach().numpy()
    for row in probabilities("lines.txt"):
        assert row == pytest.approx(expected, abs=1e-5)


def test_pairs_without_a_prompt_or_marked_as_bad_are_not_learnt():
    good = [{"prompt": "a", "completion": text, "label": True} for text in sentences(12, most=4)]
    bad = [{"prompt": None, "completion": "x", "label": True}, {"prompt": "a", "completion": "y", "label": False}]
    write_records("good.jsonl", good)
    write_records("t.jsonl", bad + good)
    fit_text(GPT, {"text": {"path": "good.jsonl"}}, "run_name=b")
    data = {"text": {"path": "t.jsonl"}}
    assert "skip_false_labels: missing, and t.jsonl:2" in fit_text(GPT, data, code=2).err
    said = fit_text(GPT, data, "skip_false_labels=true").err
    assert "t.jsonl:1: leaving out 1 record with no prompt" in said
    assert column("a", "loss/train") == column("b", "loss/train")
    assert "(13 samples)" in fit_text(GPT, data, "skip_false_labels=false", "run_name=c").err


def test_an_export_keeps_named_chat_templates():
    save_tokenizer("gpt2", tokenizer_class="GPT2Tokenizer")
    Path("base/additional_chat_templates").mkdir()
    Path("base/chat_template.jinja").write_text("plain")
    Path("base/additional_chat_templates/tool_use.jinja").write_text("with tools")
    assert_pythons_ids()
    assert transformers.AutoTokenizer.from_pretrained("out").chat_template == {
        "default": "plain",
        "tool_use": "with tools",
    }
