"""From texts to the network's input."""

import functools
import math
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


def text_of(cell: Any) -> str:
    is_blank = cell is None or (isinstance(cell, float) and math.isnan(cell))
    return "" if is_blank else str(cell)


def texts_of(sample: Any) -> list[str]:
    columns = stored("preprocessing.json")["text"]["columns"]
    if isinstance(sample, Mapping):
        cells = {str(key).strip().casefold(): cell for key, cell in sample.items()}
        if absent := [name for name in columns if name.casefold() not in cells]:
            raise ValueError(f"a row has no column {absent[0]!r}, which the model reads; it has {list(sample)[:8]}")
        return [text_of(cells[name.casefold()]).strip() for name in columns]
    texts = [text_of(text) for text in (sample if isinstance(sample, tuple | list) else [sample])]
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
