"""Small tokenizers with the stages, special tokens and config keys that each family of chat models publishes."""

import functools
import json
import random
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers.tokenization_utils_base import generate_merges

from language import AWKWARD, sentences
from support import ROOT

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
MARKERS = ["<s>", "</s>", "<|end|>", "<|im_end|>", "<end_of_turn>", "[INST]", "<think>", "<unk>"]


def training_text():
    return [*AWKWARD[:3] * 20, *sentences(50), *(ROOT / "docs/architecture.md").read_text().splitlines()]


def mixed_texts(count, characters=None):
    """Awkward characters, white space and markers in random order. None starts with a start token or has an end."""
    parts = (characters or sorted(set("".join(AWKWARD) + "▁"))) + [" "] * 30 + ["\n", "'s", "e", "the", *MARKERS] * 3
    draws = random.Random(0)
    texts = ["".join(draws.choices(parts, k=draws.randint(1, 30))) for _ in range(count)]
    return [text + "." * text.strip().endswith(">") for text in texts if not text.lstrip().startswith("<s>")]


@functools.cache
def sentencepiece_pieces():
    """In the order of their scores. As in SentencePiece, runs of spaces come last."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre.Sequence([pre.Split("\n", "removed"), pre.Metaspace()])
    learner.train_from_iterator(training_text(), trainers.BpeTrainer(vocab_size=500, show_progress=False))
    pieces = sorted(learner.get_vocab(), key=learner.token_to_id)
    return [
        *(piece for piece in pieces if len(piece) > 1),
        "▁▁",
        "▁▁▁▁",
        *(piece for piece in pieces if len(piece) == 1),
    ]


def sentencepiece(special, more_pieces=(), strips=True):
    """BPE with byte fallback, as `transformers` converts it: any two pieces merge that make a third."""
    tokens = [*special, *BYTE_TOKENS, *sentencepiece_pieces(), *more_pieces]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    scores = {token: -at for token, at in vocabulary.items() if at >= len(special) + 256}
    merges = generate_merges(scores, scores)
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * strips)
    tokenizer.add_special_tokens(special)
    return tokenizer


def byte_level(special, splits, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    uses_gpt2s = not any(isinstance(split, pre.Split) for split in splits)
    tokenizer.pre_tokenizer = pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=uses_gpt2s)])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(training_text(), trainer)
    tokenizer.add_special_tokens(special)
    return tokenizer


def starting_with(token, tokenizer):
    special = [(token, tokenizer.token_to_id(token))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{token} $A", f"{token} $A {token}:1 $B:1", special)
    return tokenizer


def llama2(**config):
    tokenizer = starting_with("<s>", sentencepiece(["<unk>", "<s>", "</s>"]))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    usual = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": False, "sp_model_kwargs": {}}
    return tokenizer, usual | {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"} | config


def mistral():
    tokenizer = starting_with("<s>", sentencepiece(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]))
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    return tokenizer, llama2(add_prefix_space=True)[1]


def phi3():
    tokenizer, config = llama2(add_bos_token=False, add_prefix_space=None, eos_token="<|endoftext|>")
    tokenizer.post_processor = None
    tokenizer.add_special_tokens(["<|endoftext|>"])
    turns = ["</s>", "<|assistant|>", "<|end|>", "<|user|>"]
    tokenizer.add_special_tokens([AddedToken(token, rstrip=True, normalized=False) for token in turns])
    return tokenizer, config


def gemma():
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<start_of_turn>", "<end_of_turn>"]
    tokenizer = starting_with("<bos>", sentencepiece(special, ["\n", "\n\n", "e▁the"], strips=False))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ("\n", "\n\n", "▁▁")])
    return tokenizer, {"tokenizer_class": "GemmaTokenizerFast", "add_bos_token": True, "sp_model_kwargs": None}


def llama3(**config):
    splits = [pre.Split(Regex(WORDS.replace("DIGITS", r"\p{N}{1,3}")), "isolated")]
    tokenizer = starting_with("<s>", byte_level(["<s>", "<|end_of_text|>", "<|eot_id|>"], splits, ignore_merges=True))
    usual = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "<|eot_id|>"}
    return tokenizer, usual | config


def smollm3():
    tokenizer, config = llama3(bos_token=None, eos_token="<|im_end|>", fast=False)
    tokenizer.post_processor = processors.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    return tokenizer, config


def tekken():
    splits = [pre.Split(Regex(TEKKEN), "isolated")]
    tokenizer = starting_with("<s>", byte_level(["<unk>", "<s>", "</s>", "[INST]"], splits, ignore_merges=True))
    return tokenizer, {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}


def qwen(**config):
    """The file has GPT-2's stages, and the class must replace them."""
    tokenizer = byte_level(["<|endoftext|>", "<|im_start|>", "<|im_end|>"], [])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    usual = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "unk_token": None, "errors": "replace"}
    return tokenizer, usual | config


def gpt2():
    return byte_level(["<|endoftext|>"], []), {"tokenizer_class": "GPT2Tokenizer"}


def save_family_tokenizer(made, folder="base", **more):
    tokenizer, config = made
    Path(folder).mkdir(exist_ok=True)
    tokenizer.save(f"{folder}/tokenizer.json")
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config | more))
    return tokenizer.get_vocab_size()
