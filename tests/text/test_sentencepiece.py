"""Byte fallback, Metaspace and Unigram, and the classes of today's chat models, against Python's ids."""

import json
import time
from functools import partial
from pathlib import Path

import pytest
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

import family_tokenizers as family
from family_tokenizers import BYTE_TOKENS, mixed_texts, save_family_tokenizer, training_text
from language import AWKWARD, assert_same_ids, cached_ids, fit_text, from_config, manual_text, write_records
from support import LATEST, trainctl

GPT = from_config("gpt2", n_embd=2, n_layer=1)
TEXTS = [*AWKWARD, *mixed_texts(600), *training_text()]
CLASSES = {
    "llama 2": ("llama", family.llama2),
    "legacy": ("llama", partial(family.llama2, legacy=True, tokenizer_class="LlamaTokenizerFast")),
    "no prefix space": ("llama", partial(family.llama2, add_prefix_space=False, add_bos_token=False)),
    "llama 3": ("llama", family.llama3),
    "mistral 0.1": ("mistral", family.llama2),
    "mistral 0.3": ("mistral", family.mistral),
    "tekken": ("mistral", family.tekken),
    "phi-3": ("phi3", family.phi3),
    "gemma": ("gemma3_text", family.gemma),
    "qwen 2": ("qwen2", partial(family.qwen, tokenizer_class="LlamaTokenizerFast")),
    "qwen 3": ("qwen3", partial(family.qwen, add_prefix_space=True)),
    "smollm 3": ("smollm3", family.smollm3),
}
TIDY = [normalizers.Strip(), normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
STAGES = {
    "always, split": (None, pre.Metaspace()),
    "first, stripped": (normalizers.Sequence(TIDY), pre.Metaspace(prepend_scheme="first", split=False)),
    "first, by words": (None, pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace("_", "first")])),
    "never": (normalizers.Replace(Regex("t*"), "-"), pre.Metaspace(prepend_scheme="never")),
    "prepend": (normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None),
    "merged": (None, pre.Sequence([pre.Split(" ", "merged_with_previous"), pre.Punctuation("merged_with_next")])),
    "inverted": (None, pre.Split(Regex(r"\w"), "merged_with_next", invert=True)),
}


def assert_ids_of_auto_tokenizer(name, texts=TEXTS):
    assert_same_ids(name, texts, transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer)


def train(model, stages, **options):
    """Its alphabet is small, so that many characters are unknown."""
    if model == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        trainer = partial(trainers.UnigramTrainer, unk_token="<unk>")
    else:
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
        trainer = trainers.BpeTrainer
    tokenizer.normalizer, tokenizer.pre_tokenizer = STAGES[stages]
    settings = {"vocab_size": 400, "special_tokens": ["<unk>", "</s>"], "show_progress": False}
    tokenizer.train_from_iterator(training_text()[50:200], trainer(**settings))
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    for token in BYTE_TOKENS[:0xF0]:  # Emoji stay unknown.
        vocabulary.append([token, 0]) if model == "unigram" else vocabulary.setdefault(token, len(vocabulary))
    saved["model"] |= options
    tokenizer = Tokenizer.from_str(json.dumps(saved))
    tokenizer.add_tokens([AddedToken("<think>", normalized=True), AddedToken("[INST]", lstrip=True, normalized=False)])
    tokenizer.save("tokenizer.json")
    return tokenizer


@pytest.mark.parametrize("kind", CLASSES)
def test_a_familys_ids_are_those_of_auto_tokenizer(kind):
    model_type, make = CLASSES[kind]
    save_family_tokenizer(make())
    Path("base/config.json").write_text(json.dumps({"model_type": model_type}))
    assert_ids_of_auto_tokenizer("base")


@pytest.mark.parametrize("kind", ["legacy", "phi-3", "gemma"])
def test_python_gets_the_same_ids_from_the_export_under_another_model(kind):
    model_type, make = CLASSES[kind]
    save_family_tokenizer(make())
    Path("base/config.json").write_text(json.dumps({"model_type": model_type}))
    Path("t.txt").write_text(AWKWARD[0])
    fit_text(GPT, {"text": {"path": "t.txt", "tokenizer": "base", "seq_len": 2}}, "max_duration=1ba")
    trainctl("export", LATEST, "-o", "out")
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(name) for name in ("out", "base"))
    assert ours(TEXTS).input_ids == theirs(TEXTS).input_ids


def test_a_byte_level_tokenizer_that_names_llamas_class_keeps_its_stages():
    save_family_tokenizer(family.llama3(tokenizer_class="LlamaTokenizerFast"))
    assert_same_ids("base", TEXTS, Tokenizer.from_file("base/tokenizer.json"))


@pytest.mark.parametrize("stages", STAGES)
@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_each_stage_gives_pythons_ids(model, stages):
    number = list(STAGES).index(stages)
    train(model, stages, byte_fallback=number % 2 == 0, **({"fuse_unk": number % 3 != 0} if model == "bpe" else {}))
    assert_same_ids("tokenizer.json", TEXTS)


@pytest.mark.parametrize("name", ["google-t5/t5-small", "FacebookAI/xlm-roberta-base"])
def test_published_unigram_tokenizers_give_pythons_ids(on_hub, name):
    compatibility_forms = "".join(map(chr, [*range(0xA0, 0x500), *range(0x2000, 0x2200), *range(0xFB00, 0xFFEF)]))
    assert_ids_of_auto_tokenizer(on_hub(name), [*TEXTS, compatibility_forms, "a <extra_id_0> b <mask> c"])


@pytest.mark.parametrize("stages", ["prepend", "first, stripped"])
@pytest.mark.parametrize("has_spaces", [True, False])
def test_a_long_file_without_a_pre_tokenizer_gives_the_ids_of_its_whole_text_in_good_time(stages, has_spaces):
    """These tokenizers have tokens that span words, and put a space before a text."""
    tokenizer = train("bpe", stages, byte_fallback=True)
    text = manual_text()[:200_000] * 5 if has_spaces else "𠀀𪜀𠀀𪜀𠀀𪜀𠀀𪜀𠀀𪜀the\n" * 60_000
    Path("long.txt").write_text(text)
    start = time.monotonic()
    fit_text(GPT, {"text": {"path": "long.txt", "tokenizer": "tokenizer.json"}}, "--dry-run")
    assert time.monotonic() - start < 60
    assert cached_ids() == tokenizer.encode(text).ids


@pytest.mark.parametrize("model_type", ["llama", "mistral"])
def test_a_completion_gets_no_space_that_the_joined_text_lacks(model_type):
    save_family_tokenizer(family.llama2())
    Path("base/config.json").write_text(json.dumps({"model_type": model_type}))
    pairs = [("the fox:", " sings"), ("the fox\n", "sings"), ("the fox<unk>", "sings"), ("the fox<unk>", " sings")]
    write_records("t.jsonl", [{"prompt": prompt, "completion": completion} for prompt, completion in pairs])
    fit_text(GPT, {"text": {"path": "t.jsonl", "tokenizer": "base"}}, "--dry-run")
    theirs = transformers.AutoTokenizer.from_pretrained("base")
    assert cached_ids() == [token for pair in pairs for token in theirs("".join(pair) + "</s>").input_ids]


@pytest.mark.parametrize("decoder", [None, decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])])
def test_generated_text_has_spaces_and_whole_characters(decoder):
    tokenizer, config = family.gemma()
    tokenizer.decoder = decoder or tokenizer.decoder
    save_family_tokenizer((tokenizer, config))
    text = "the fox  sings ß\n\n🦊 box"
    write_records("t.jsonl", [{"prompt": "the", "completion": text[3:]}] * 4)
    data = {"text": {"path": "t.jsonl", "tokenizer": "base/tokenizer.json"}}
    Path("base/tokenizer_config.json").write_text('{"eos_token": "<eos>"}')
    fit_text(from_config("llama"), data, "optimizer={adamw: {lr: 0.02}}", "max_duration=80ba")
    assert trainctl("generate", LATEST, "--prompt", "the", "--temperature", 0).out == text + "\n"
