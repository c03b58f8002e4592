"""Tiny language models and tokenizers made by Hugging Face's own libraries, to compare with."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

from support import LATEST, ROOT, column, trainctl

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

VOCABULARY = "the quick brown fox jumps over a lazy dog while five wizards box and naïve zebras sing 12 songs"
AWKWARD = [
    "Héllo wörld, café naïve Ångström; cafe\u0301 ẞ İstanbul ΟΔΥΣΣΕΥΣ ǅ ﬁn",
    "你好，世界。日本語のテキスト、한국어 텍스트 𠀀𪜀",  # noqa: RUF001
    "emoji 😀👩\u200d👩\u200d👧\u200d👦🇩🇪❤\ufe0f 👍🏽!!",
    "  two  spaces\tand\t\ttabs\n\n\nlines\r\nend   ",
    "no\u00a0break\u2003em\u3000wide\u2028line\u0085next\u200bzero\ufeffmark\u180e\x0b\x0c\x1c\x00\ufffd",
    "I'm sure they'VE won't 'tis 3.14159 1234567 ٣٤٥ ½ x² a_b-c $5 <tag> …—“q”",
    "العربية עברית हिन्दी ไทย",
    "special <|endoftext|> and[MASK] [SEP]x <|im_end|>",
    "x" * 150 + " " + "ab" * 3000,
    " ",
]

NO_DROPOUT = {
    "gpt2": {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0},
    "llama": {},
    "distilbert": {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0},
    "roberta": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
    "bert": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
}
WIDTHS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES = {
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 48},
    "llama": WIDTHS | {"num_key_value_heads": 2, "max_position_embeddings": 48},
    "bert": WIDTHS | {"max_position_embeddings": 48},
}
CLASSES = {
    "gpt2": transformers.AutoModelForCausalLM,
    "llama": transformers.AutoModelForCausalLM,
    "bert": transformers.AutoModelForMaskedLM,
    "bert_classification": transformers.AutoModelForSequenceClassification,
}


def sentences(count, seed=0, most=9):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(VOCABULARY.split(), random.integers(2, most))) for _ in range(count)]


def write_records(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def trained_tokenizer(kind):
    if kind == "bert":
        made = tokenizers.BertWordPieceTokenizer()
        made.train_from_iterator(sentences(50), vocab_size=70, show_progress=False)
        # The trainer numbers the pieces in another order each time.
        learnt = made.get_vocab()
        pieces = sorted(learnt, key=lambda piece: (min(learnt[piece], 5), piece))
        made = tokenizers.BertWordPieceTokenizer({piece: number for number, piece in enumerate(pieces)})
        made.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
        roles["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    else:
        made = tokenizers.ByteLevelBPETokenizer()
        made.train_from_iterator(sentences(50), 310, special_tokens=["<|endoftext|>", "<s>"], show_progress=False)
        roles = {"eos_token": "<|endoftext|>", "pad_token": "<|endoftext|>"}
        if kind == "llama":
            made.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made._tokenizer, **roles)


def tiny(key, folder="base", **settings):
    """A model with its tokenizer, saved to `folder`. All its tensors are random, so that none can be left out."""
    kind = key.split("_")[0]
    tokenizer = trained_tokenizer(kind)
    special = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    settings = SIZES[kind] | NO_DROPOUT[kind] | special | {"vocab_size": len(tokenizer)} | settings
    torch.manual_seed(0)
    model = CLASSES[key].from_config(transformers.AutoConfig.for_model(kind, **settings))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer


def pretrained(key, name="base", **more):
    return "model=" + json.dumps({key: {"pretrained_model_name": str(name), "use_pretrained": True} | more})


def from_config(key, **more):
    return "model=" + json.dumps({key: {"model_config": SIZES[key.split("_")[0]] | more}})


def fit_text(model, data, *arguments, **options):
    """Three steps of SGD on batches of four, in order, without evaluation."""
    [(key, settings)] = data.items()
    usual = ["train_batch_size=4", "max_duration=3ba", "optimizer={sgd: {lr: 0.1}}", "schedulers=None"]
    given = {str(argument).split("=")[0] for argument in arguments}
    usual = [setting for setting in [*usual, "val_dataset=None"] if setting.split("=")[0] not in given]
    dataset = "train_dataset=" + json.dumps({key: {"shuffle": False} | settings})
    return trainctl("fit", "small.yaml", model, dataset, *usual, *arguments, **options)


def windows(ids, length):
    """Batches of four samples of running text, as `transformers` takes them."""
    rows = torch.tensor(ids).unfold(0, length + 1, length)
    return [{"input_ids": part, "labels": part} for part in rows.split(4)]


def padded(rows, labels):
    def pad(lists, value):
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in lists], True, value)

    mask = pad([[1] * len(row) for row in rows], 0)
    return {"input_ids": pad(rows, 0), "attention_mask": mask, "labels": pad(labels, -100)}


def assert_steps_match(model, batches, lr=0.1):
    """Run a's losses are those of the same steps in Python."""
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    losses = []
    for batch in batches[:3]:
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert column("a", "loss/train") == pytest.approx(losses, rel=1e-4)


def exported(key, *arguments):
    """Run a's model as `from_pretrained` opens it. No tensor may be missing or left over."""
    trainctl("export", LATEST, "-o", "out", "--overwrite", *arguments)
    model, report = CLASSES[key].from_pretrained("out", output_loading_info=True)
    assert not any(report.values()), report
    return model


def assert_same_weights(model, other, tolerance=2e-5):
    for (name, tensor), expected in zip(model.state_dict().items(), other.state_dict().values(), strict=True):
        torch.testing.assert_close(tensor, expected, atol=tolerance, rtol=1e-4, msg=name)


def stored_weights(checkpoint=LATEST):
    return {name[6:]: tensor for name, tensor in load_file(checkpoint).items() if name.startswith("model.")}


def cached_ids():
    """The ids in the newest file of the token cache, whose layout src/text/corpus/token_file.cpp gives."""
    stored = max(Path("cache/trainctl/tokens").glob("*.tokens"), key=lambda path: path.stat().st_mtime_ns).read_bytes()
    tokens, records = np.frombuffer(stored[-40:-24], np.int64)
    width = (len(stored) - 40 - 16 * records) // tokens
    return np.frombuffer(stored, f"u{width}", tokens).tolist()


def assert_same_ids(name, texts=AWKWARD, theirs=None):
    """trainctl's ids for each text are those of `tokenizers`, with a token for the end of each document."""
    write_records("texts.jsonl", [{"text": text} for text in texts])
    data = {"text": {"path": "texts.jsonl", "tokenizer": str(name), "seq_len": 2}}
    fit_text(from_config("gpt2", n_embd=2, n_layer=1), data, "--dry-run")
    load = tokenizers.Tokenizer.from_file if Path(name).is_file() else tokenizers.Tokenizer.from_pretrained
    theirs = theirs or load(str(name))
    ours = cached_ids()
    for text, encoding in zip(texts, theirs.encode_batch(texts), strict=True):
        ids = encoding.ids[:-1] if encoding.special_tokens_mask[-1:] == [1] else encoding.ids
        assert ours[: len(ids)] == ids, ascii(text[:200])
        has_its_end = ids[-1:] == ours[-1:]
        ours = ours[len(ids) + (not has_its_end) :]
    assert not ours


def manual_text():
    return "\n".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))


def write_c4(folder, split, shards, of):
    Path(folder, "en").mkdir(parents=True, exist_ok=True)
    for number, documents in enumerate(shards):
        lines = "".join(json.dumps({"text": text, "url": "u"}) + "\n" for text in documents)
        Path(folder, f"en/c4-{split}.{number:05}-of-{of:05}.json.gz").write_bytes(gzip.compress(lines.encode()))
