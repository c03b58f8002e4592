"""From texts to the network's input."""

import functools
from collections.abc import Mapping
from typing import Any

from export_folder import export_folder, stored
from torch import Tensor, nn


def as_list(texts: Any) -> list[Any]:
    """Of texts, pairs of texts, or rows with the training data's columns."""
    if isinstance(texts, str | Mapping):
        raise TypeError("predict takes a list of texts or rows; for one, write [text]")
    return list(texts.to_dict("records") if hasattr(texts, "columns") else texts)


@functools.cache
def tokenizer() -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(export_folder(), trust_remote_code=False)


def texts_of(sample: Any) -> list[str]:
    columns = stored("preprocessing.json")["text"]["columns"]
    if isinstance(sample, Mapping):
        return [sample[name].strip() for name in columns]
    texts = [sample] if isinstance(sample, str) else list(sample)
    if len(texts) != len(columns):
        raise ValueError(f"a sample has {len(texts)} texts, but the model reads {columns}; pass one for each")
    return texts


def read_samples(samples: list[Any]) -> dict[str, Tensor]:
    sides = map(list, zip(*map(texts_of, samples), strict=True))
    length = stored("preprocessing.json")["input_shape"][0]
    encoded = tokenizer()(*sides, padding=True, truncation=True, max_length=length, return_tensors="pt")
    return {name: encoded[name] for name in ("input_ids", "attention_mask", "token_type_ids") if name in encoded}


class Preprocessing(nn.Module):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return inputs
