"""PyTorch's side of the fine-tunes, in transformers, PEFT and timm."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import nn

DATA = Path(os.environ.get("TEST_DATA_DIR", "."), "data")
Batch = dict[str, torch.Tensor]


@dataclass
class Job:
    model: nn.Module
    batch_size: int
    draw: Callable[[int], Batch]  # So many random samples.
    loss_of: Callable[[Batch], torch.Tensor]


def lora() -> Job:
    import peft
    import transformers

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    text = (DATA / "tinyshakespeare.txt").read_text()[:100_000]
    ids = transformers.AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids
    rows = torch.tensor(ids).unfold(0, 256, 256)
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear"))
    return Job(
        model,
        batch_size=2,
        draw=lambda count: {"ids": rows[torch.randint(len(rows), (count,))]},
        loss_of=lambda batch: model(batch["ids"], labels=batch["ids"], use_cache=False).loss,
    )


def bert() -> Job:
    import transformers

    name = "google-bert/bert-base-uncased"
    rows = [line.split("\t") for line in (DATA / "sst2/train.tsv").read_text().splitlines()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)

    def draw(count: int) -> Batch:
        chosen = [rows[index] for index in torch.randint(len(rows), (count,))]
        batch = tokenizer([text for text, _ in chosen], padding=True, return_tensors="pt")
        return {**batch, "labels": torch.tensor([int(label) for _, label in chosen])}

    return Job(model, batch_size=16, draw=draw, loss_of=lambda batch: model(**batch).loss)


def timm_classifier(name: str) -> Job:
    import timm

    model = timm.create_model(name, num_classes=10)
    images = torch.randn(64, 3, 224, 224)
    labels = torch.randint(10, (len(images),))

    def draw(count: int) -> Batch:
        chosen = torch.randint(len(images), (count,))
        return {"inputs": images[chosen], "targets": labels[chosen]}

    def loss_of(batch: Batch) -> torch.Tensor:
        return nn.functional.cross_entropy(model(batch["inputs"]), batch["targets"])

    return Job(model, batch_size=8, draw=draw, loss_of=loss_of)


JOBS: dict[str, Callable[[], Job]] = {
    "lora": lora,
    "bert": bert,
    "vit": partial(timm_classifier, "vit_small_patch16_224"),
    "efficientnet": partial(timm_classifier, "efficientnet_b0"),
    "resnet18": partial(timm_classifier, "resnet18"),
}
