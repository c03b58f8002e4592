"""The workloads' random text: as arrays for PyTorch, and as files for trainctl. Both get the same ids in one order."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_workloads import CLASSES, Settings, Workload

Ids = NDArray[np.int64]

IGNORED = -100
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PROMPT_LENGTH = 4


def random_rows(workload: Workload, low: int, high: int) -> list[Ids]:
    """A row for each sample of the run, so that no epoch ends while steps are timed."""
    random = np.random.default_rng(0)
    rows = list(random.integers(low, high, (workload.steps * workload.batch_size, workload.length)))
    if not workload.is_padded:
        return rows
    return [row[: random.integers(workload.length // 4, workload.length + 1)] for row in rows]


def sentences(workload: Workload) -> list[Ids]:
    rows = random_rows(workload, len(SPECIAL_TOKENS), workload.config["vocab_size"])
    for row in rows:
        row[0], row[-1] = SPECIAL_TOKENS.index("[CLS]"), SPECIAL_TOKENS.index("[SEP]")
    return rows


def label_of(sentence: Ids) -> int:
    return int(sentence[1]) % CLASSES["bert_classification"]


def prompts_with_completions(workload: Workload) -> list[Ids]:
    """In bytes, whose end token is the line end."""
    rows = random_rows(workload, ord("a"), ord("z") + 1)
    for row in rows:
        row[-1] = ord("\n")
    return rows


def running_text(workload: Workload) -> Ids:
    """The last id is only a target."""
    return np.append(np.concatenate(random_rows(workload, 0, workload.config["vocab_size"])), 0)


def padded(rows: list[Ids], value: int) -> Ids:
    width = max(map(len, rows))
    return np.stack([np.pad(row, (0, width - len(row)), constant_values=value) for row in rows])


def completion_targets(row: Ids) -> Ids:
    targets = np.append(row[1:], IGNORED)
    targets[: PROMPT_LENGTH - 1] = IGNORED
    return targets


def text_batches(workload: Workload) -> list[tuple[Ids, Ids]]:
    """Each step's inputs and targets. Inputs are padded with 0."""

    def in_batches(rows: list[Ids]) -> list[list[Ids]]:
        return [rows[first : first + workload.batch_size] for first in range(0, len(rows), workload.batch_size)]

    if workload.model == "bert_classification":
        return [(padded(rows, 0), np.array(list(map(label_of, rows)))) for rows in in_batches(sentences(workload))]
    if workload.is_padded:
        batches = in_batches(prompts_with_completions(workload))
        return [(padded(rows, 0), padded(list(map(completion_targets, rows)), IGNORED)) for rows in batches]
    ids, shape = running_text(workload), (-1, workload.batch_size, workload.length)
    return list(zip(ids[:-1].reshape(shape), ids[1:].reshape(shape), strict=True))


def write_records(path: Path, records: list[Settings]) -> str:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def write_dataset(workload: Workload, folder: Path) -> Settings:
    """Returns the recipe's `train_dataset`."""
    if workload.model == "resnet":
        return {"imagenet": {"use_synthetic": True, "crop_size": workload.length}}

    usual = {"seq_len": workload.length, "shuffle": False}
    if workload.model == "bert_classification":
        words = SPECIAL_TOKENS + [f"w{number}" for number in range(len(SPECIAL_TOKENS), workload.config["vocab_size"])]
        (folder / "vocab.txt").write_text("\n".join(words) + "\n")
        records = [{"text": " ".join(words[i] for i in row[1:-1]), "y": label_of(row)} for row in sentences(workload)]
        path = write_records(folder / "sentences.jsonl", records)
        return {"table": usual | {"path": path, "text": "text", "target": "y", "tokenizer": str(folder)}}
    if workload.is_padded:
        texts = ["".join(map(chr, row[:-1])) for row in prompts_with_completions(workload)]
        records = [{"prompt": text[:PROMPT_LENGTH], "completion": text[PROMPT_LENGTH:]} for text in texts]
        return {"text": usual | {"path": write_records(folder / "pairs.jsonl", records), "tokenizer": "bytes"}}
    running_text(workload).astype(np.uint32).tofile(folder / "tokens.bin")
    return {"text": usual | {"path": str(folder / "tokens.bin"), "token_type": "uint32"}}
