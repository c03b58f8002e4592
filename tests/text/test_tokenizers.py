"""Token ids against those of Hugging Face's `tokenizers`."""

import json
import random
from pathlib import Path

import pytest
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from language import AWKWARD, assert_same_ids, cached_ids, fit_text, from_config, manual_text, write_records
from support import LATEST, trainctl

LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
KINDS = {
    "gpt2": (None, pre.ByteLevel(add_prefix_space=False)),
    "prefix space": (normalizers.NFKC(), pre.ByteLevel(add_prefix_space=True)),
    "llama 3": (normalizers.NFC(), pre.Sequence([pre.Split(Regex(LLAMA_3), "isolated"), BYTES])),
    "single digits": (None, pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)])),
    "runs of digits": (None, pre.Sequence([pre.Digits(False), pre.Punctuation(), pre.Split(".", "removed"), BYTES])),
    "uncased": (normalizers.BertNormalizer(), pre.BertPreTokenizer()),
    "cased": (normalizers.BertNormalizer(lowercase=False), pre.BertPreTokenizer()),
    "stripped": (
        normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase(), normalizers.StripAccents()]),
        pre.Whitespace(),
    ),
}


def train(kind):
    if kind in ("uncased", "cased", "stripped"):
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        special = ["[UNK]", "[SEP]", "[CLS]"]
        trainer = trainers.WordPieceTrainer(vocab_size=900, special_tokens=special, show_progress=False)
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 1), ("[CLS]", 2))
    else:
        tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama 3"))
        known = {"special_tokens": ["<|endoftext|>"], "initial_alphabet": pre.ByteLevel.alphabet()}
        trainer = trainers.BpeTrainer(vocab_size=900, show_progress=False, **known)
        tokenizer.decoder = decoders.ByteLevel()
    tokenizer.normalizer, tokenizer.pre_tokenizer = KINDS[kind]
    tokenizer.train_from_iterator([*AWKWARD[:5] * 20, manual_text()], trainer)
    tokenizer.add_special_tokens([AddedToken("[MASK]", lstrip=True, rstrip=True)])
    tokenizer.add_tokens(["Café", "<tag>", "<tag> …"])
    tokenizer.save("tokenizer.json")
    return tokenizer


@pytest.mark.parametrize("kind", KINDS)
def test_ids_equal_pythons_on_awkward_and_random_text(kind):
    train(kind)
    characters = sorted(set("".join(AWKWARD))) + [" "] * 30 + ["\n", "'s", "e", "th", "[MASK]"] * 5
    draws = random.Random(0)
    mixed = ["".join(draws.choices(characters, k=draws.randint(1, 40))) for _ in range(1000)]
    assert_same_ids("tokenizer.json", [*AWKWARD, *mixed, manual_text()])


@pytest.mark.parametrize("kind", ["gpt2", "llama 3", "prefix space"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " "])
def test_a_long_file_gives_the_ids_of_its_whole_text(kind, line_end):
    tokenizer = train(kind)
    text = (manual_text() + "日本語" * 30_000) * 4 + "end"
    Path("long.txt").write_bytes(text.replace("\n", line_end).encode())
    fit_text(from_config("gpt2"), {"text": {"path": "long.txt", "tokenizer": "tokenizer.json"}}, "--dry-run")
    assert cached_ids() == tokenizer.encode(text.replace("\n", line_end[-1])).ids


@pytest.mark.parametrize("name", ["bytes", "chars"])
def test_the_built_in_tokenizers_open_in_python(name):
    text = "".join(AWKWARD[:3]) * 4
    Path("t.txt").write_text(text)
    fit_text(from_config("gpt2"), {"text": {"path": "t.txt", "tokenizer": name, "seq_len": 8}})
    characters = sorted(set(text))
    assert cached_ids() == (
        list(text.encode()) if name == "bytes" else [characters.index(character) for character in text]
    )
    trainctl("export", LATEST, "-o", "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    assert tokenizer(text).input_ids == cached_ids()
    assert tokenizer.decode(cached_ids()) == text


def test_a_folder_with_only_a_vocabulary_is_berts_tokenizer():
    vocabulary = train("uncased").get_vocab()
    words = ["[PAD]", *sorted(vocabulary, key=vocabulary.get)]
    Path("old").mkdir()
    Path("old/vocab.txt").write_text("\n".join(words) + "\n")
    write_records("t.jsonl", [{"text": text} for text in AWKWARD])
    fit_text(from_config("gpt2"), {"text": {"path": "t.jsonl", "tokenizer": "old", "seq_len": 4}}, "--dry-run")
    theirs = transformers.BertTokenizer.from_pretrained("old")
    assert cached_ids() == [token for row in theirs(AWKWARD).input_ids for token in row]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"normalizer": {"type": "Nmt"}}, "the normalizer Nmt"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAB"}}, "a damaged precompiled_charsmap"),
        ({"normalizer": {"type": "Sequence", "normalizers": [DOUBLING] * 50}}, "over 256 times as long"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "the pre-tokenizer UnicodeScripts"),
        ({"pre_tokenizer": {"type": "Punctuation", "behavior": "Contiguous"}}, "the behavior Contiguous"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}}, 'the pattern "("'),
        ({"model": {"type": "WordLevel", "vocab": {}}}, "the model WordLevel"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}, "the unk_id 1"),
        ({"model": {"type": "BPE", "vocab": {}, "merges": [], "dropout": 0.1}}, "BPE with dropout"),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"]}}, "a merge of tokens"),
        ({"decoder": {"type": "CTC"}}, "the decoder CTC"),
        ({"decoder": {"type": "Strip", "content": " ", "start": 1, "stop": 0}}, "Strip without Fuse"),
        ({"model": 3}, "is damaged"),
    ],
)
def test_a_stage_that_is_not_implemented_is_refused_by_name(change, named):
    Path("tokenizer.json").write_text(json.dumps({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}} | change))
    data = {"text": {"path": "small.yaml", "tokenizer": "tokenizer.json"}}
    assert named in fit_text(from_config("gpt2"), data, code=3).result["error"]
