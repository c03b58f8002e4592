"""The spans and words of tokens against the offsets and word ids of Hugging Face's `tokenizers`."""

import itertools
import json
import random
from functools import partial
from pathlib import Path

import pytest
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors
from tokenizers import pre_tokenizers as pre
from transformers.tokenization_utils_base import generate_merges

import family_tokenizers as family
from templates import ask

PLAIN = [
    *["the", "The", "fox", "Singing", "it's", "2024", "7", "e", "x" * 101, *".,-(?▁"],
    *"éÅñİßẞǅﬁﬃ½…Ａｂ１ｶ你好語한ж𠀀\ufffd🙂",
    *["👩\u200d💻", "🇩🇪"],
    *[" "] * 14,
    *["  ", "    ", *"\t\n\xa0\u2003\u3000"],
    *["<s>", "</s>", "<mask>", "[MASK]", "[SEP]", "<|endoftext|>", "<|im_end|>", "<|end|>", "<think>", "[INST]"],
]
DROPPED = [*"\x01\x7f\x00\xad\u200b\ufeff"]
DECOMPOSED = ["e\u0301", "A\u030a", "o\u0323\u0302", "o\u0302\u0323", "\u0301", "\u1112\u1161\u11ab", "ｶﾞ"]
ANY = [*PLAIN, *DROPPED, *DECOMPOSED, "\r\n"]
# Each has the texts on which the offsets of `tokenizers` are right.
PUBLISHED = {
    "google-bert/bert-base-uncased": ANY,
    "FacebookAI/roberta-base": ANY,
    "sentence-transformers/all-mpnet-base-v2": ANY,
    "answerdotai/ModernBERT-base": PLAIN + DROPPED,
}
FAMILIES = {
    "llama 2": ("llama", family.llama2, ANY),
    "llama 3": ("llama", family.llama3, ANY),
    "phi-3": ("phi3", family.phi3, ANY),
    "gemma": ("gemma3_text", family.gemma, ANY),
    "qwen": ("qwen3", partial(family.qwen, add_prefix_space=True), PLAIN + DROPPED),
    "smollm 3": ("smollm3", family.smollm3, ANY),
}
MODELS = ["wordpiece", "bpe", "fused bpe", "unigram", "unigram with bytes"]
TIDY = [normalizers.Strip(), normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
STAGES = {
    "bert": ([normalizers.BertNormalizer()], [pre.BertPreTokenizer()], ANY),
    "nfd": ([normalizers.NFD(), normalizers.Lowercase(), normalizers.StripAccents()], [pre.Whitespace()], ANY),
    "nfkd": ([normalizers.Lowercase(), normalizers.NFKD()], [pre.Digits(), pre.Split(" ", "removed")], ANY),
    "tidy": (TIDY, [pre.Metaspace(prepend_scheme="first", split=False)], PLAIN),
    "words": ([normalizers.NFC()], [pre.WhitespaceSplit(), pre.Metaspace()], PLAIN),
    "empty matches": ([normalizers.Replace(Regex("(?=e)"), "-")], [pre.Metaspace(prepend_scheme="never")], ANY),
    "prepend": ([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")], [], ANY),
    "merged": ([], [pre.Split(" ", "merged_with_previous"), pre.Punctuation("merged_with_next")], ANY),
}


def random_texts(parts, count=200):
    draws = random.Random(0)
    return ["".join(draws.choices(parts, k=draws.randint(1, 14))) for _ in range(count)]


def tokenise(name, texts):
    """With offsets in characters. Decoding fails if a span ends within one."""
    [results] = ask([{"tokenizer": name, "texts": texts}])
    for text, result in zip(texts, results, strict=True):
        assert result["ids"] == result["plain_ids"]
        encoded = text.encode()
        result["offsets"] = [tuple(len(encoded[:at].decode()) for at in span) for span in result["spans"]]
    return results


def assert_same_offsets(name, theirs, texts):
    theirs.no_padding()
    theirs.no_truncation()
    results = tokenise(name, texts)
    for text, result in zip(texts, results, strict=True):
        expected = theirs.encode(text, add_special_tokens=False)
        assert result["ids"] == expected.ids, text
        assert result["offsets"] == expected.offsets, text
        assert result["words"] == expected.word_ids, text
    return results


def saved(tokenizer):
    tokenizer.save("tokenizer.json")
    return "tokenizer.json"


def small_model(kind):
    pieces = ["<unk>", *family.sentencepiece_pieces()]
    if kind == "wordpiece":
        tokens = [*pieces, *("##" + piece for piece in pieces)]
        return models.WordPiece({token: at for at, token in enumerate(tokens)}, unk_token="<unk>")
    if kind.startswith("unigram"):
        scored = [(piece, -1 - at**0.5) for at, piece in enumerate(pieces + family.BYTE_TOKENS)]
        return models.Unigram(scored, 0, byte_fallback=kind == "unigram with bytes")
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    merges = generate_merges(vocabulary, {piece: -at for piece, at in vocabulary.items()})
    return models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=kind == "fused bpe")


def stretches(name, text):
    return [text[begin:end] for begin, end in tokenise(name, [text])[0]["offsets"]]


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tokenizers_give_the_offsets_and_pairs_of_auto_tokenizer(on_hub, name):
    theirs = transformers.AutoTokenizer.from_pretrained(on_hub(name))
    texts = [*random_texts(PUBLISHED[name]), "", "Who sings?", "A fox."]
    last = assert_same_offsets(name, theirs.backend_tokenizer, texts)[-1]
    pair = theirs(*texts[-2:], return_token_type_ids=True)
    assert last["framed"] == theirs(texts[-1]).input_ids
    assert (last["pair"], last["pair_types"]) == (pair.input_ids, pair.token_type_ids)


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_familys_offsets_are_those_of_auto_tokenizer(kind):
    model_type, make, parts = FAMILIES[kind]
    family.save_family_tokenizer(make())
    Path("base/config.json").write_text(json.dumps({"model_type": model_type}))
    theirs = transformers.AutoTokenizer.from_pretrained("base").backend_tokenizer
    assert_same_offsets("base", theirs, random_texts(parts))


@pytest.mark.parametrize(("stages", "model"), list(zip([*STAGES] * 2, itertools.cycle(MODELS))))
def test_each_stage_gives_pythons_offsets(stages, model):
    normalizer, pre_tokenizer, parts = STAGES[stages]
    tokenizer = Tokenizer(small_model(model))
    tokenizer.normalizer = normalizers.Sequence(normalizer)
    tokenizer.pre_tokenizer = pre.Sequence(pre_tokenizer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<|end|>", rstrip=True)])
    tokenizer.add_tokens([AddedToken("[INST]", lstrip=True, rstrip=True, normalized=True)])
    assert_same_offsets(saved(tokenizer), tokenizer, random_texts(parts, 100))


@pytest.mark.parametrize("config", [{}, {"trim_offsets": False}, {"add_prefix_space": True}])
def test_robertas_config_says_how_offsets_are_trimmed(config):
    tokenizer = family.byte_level(["<s>", "</s>", "<unk>", "<pad>", AddedToken("<mask>", lstrip=True)], [])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), add_prefix_space=False)
    family.save_family_tokenizer((tokenizer, config), tokenizer_class="RobertaTokenizer")
    theirs = transformers.AutoTokenizer.from_pretrained("base").backend_tokenizer
    # After an added token, `tokenizers` would trim a letter for the prefix space.
    parts = [part + " " * (part in ("<s>", "</s>", "<mask>")) for part in ANY]
    assert_same_offsets("base", theirs, random_texts(parts))


def test_mpnets_config_wins_over_its_tokenizer_json():
    tokenizer = Tokenizer(small_model("wordpiece"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.add_special_tokens(["<s>", "</s>", "<pad>", "<mask>"])
    family.save_family_tokenizer((tokenizer, {"do_lower_case": False, "unk_token": "<unk>"}))
    Path("base/config.json").write_text('{"model_type": "mpnet"}')
    theirs = transformers.AutoTokenizer.from_pretrained("base")
    texts = [*random_texts(ANY), "Who sings?", "A fox."]
    assert assert_same_offsets("base", theirs.backend_tokenizer, texts)[-1]["pair"] == theirs(*texts[-2:]).input_ids


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("answerdotai/ModernBERT-base", [("e\u0301", "é"), ("o\u0302\u0323", "ộ"), ("\u1112\u1161\u11ab", "한")]),
        ("google-t5/t5-small", [("e\u0301", "é"), ("A\u030a", "Å"), ("\x01", ""), ("\x7f", "")]),
    ],
)
def test_a_normalised_character_keeps_all_of_its_origin(on_hub, name, spellings):
    """`tokenizers` gets the text with those characters normalised already, and its offsets are mapped back."""
    theirs = transformers.AutoTokenizer.from_pretrained(on_hub(name)).backend_tokenizer
    parts = [(character, character) for character in "the fox ﬃ½語"] + spellings * 2
    draws = random.Random(0)
    samples = [draws.choices(parts, k=12) for _ in range(200)]
    texts = ["".join(written for written, _ in sample) for sample in samples]
    for sample, result in zip(samples, tokenise(name, texts), strict=True):
        borders = [0, *itertools.accumulate(len(written) for written, _ in sample)]
        origins = [span for span, (_, normal) in zip(itertools.pairwise(borders), sample, strict=True) if normal]
        expected = theirs.encode("".join(normal for _, normal in sample), add_special_tokens=False)
        assert result["offsets"] == [(origins[begin][0], origins[end - 1][1]) for begin, end in expected.offsets]


def test_a_replacement_stands_for_its_whole_match():
    tokenizer = Tokenizer(small_model("bpe"))
    tokenizer.normalizer = normalizers.Replace("``", "?")
    assert stretches(saved(tokenizer), "``e") == ["``", "e"]


def test_a_ligature_shares_its_origin_with_an_accent_after_it():
    tokenizer = Tokenizer(models.BPE({"f": 0, "í": 1}, []))
    tokenizer.normalizer = normalizers.NFKC()
    assert stretches(saved(tokenizer), "ﬁ\u0301f") == ["ﬁ", "ﬁ\u0301", "f"]


def test_a_character_without_a_token_does_not_shift_the_others():
    assert stretches(saved(Tokenizer(models.BPE({"a": 0, "b": 1}, []))), "a語b") == ["a", "b"]


def test_trimming_takes_no_letter_for_a_prefix_space():
    tokenizer = Tokenizer(models.BPE({"Ġ": 0, "a": 1, "Ġa": 2}, [("Ġ", "a")]))
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=True)
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=True)
    tokenizer.add_special_tokens(["<s>"])
    assert stretches(saved(tokenizer), "a<s>a a") == ["a", "<s>", "a", "a"]
