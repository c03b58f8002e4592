"""From arrays to the network's input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from export_folder import stored
from torch import Tensor, nn


def checked_array(values: Any, wanted: dict[str, Any]) -> Any:
    """`wanted` is an entry of preprocessing.json's `inputs`."""
    array, name, shape = np.asarray(values), wanted["name"], wanted["shape"]
    if array.shape == (0,):
        return array
    if array.ndim == 0 or [size for size in array.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(
            f"{name}: has the shape {list(array.shape)}, not [samples, {str(shape)[1:]}; pass a row for each"
        )
    if array.dtype.kind not in ("biu" if wanted["is_integer"] else "biuf"):
        kind = "integers" if wanted["is_integer"] else "numbers"
        raise ValueError(f"{name}: holds {array.dtype}, but the model was trained on {kind}; convert it")
    return array.reshape(len(array), *shape)


def as_list(arrays: Any) -> list[Any]:
    """From an array with a row for each sample, or a mapping from each input's name to such an array."""
    inputs = stored("preprocessing.json")["inputs"]
    names = [wanted["name"] for wanted in inputs]
    if not isinstance(arrays, Mapping):
        arrays = {names[0]: arrays}
    if any(name not in arrays for name in names):
        raise ValueError(f"the model reads the arrays {names}; pass a dictionary that has them all")
    columns = [checked_array(arrays[wanted["name"]], wanted) for wanted in inputs]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"the arrays {names} differ in their number of samples; pass arrays that belong together")
    return list(zip(*columns, strict=True))


def read_samples(samples: list[Any]) -> dict[str, Tensor]:
    batch = {}
    for wanted, rows in zip(stored("preprocessing.json")["inputs"], zip(*samples, strict=True), strict=True):
        values = np.stack(rows).astype(np.int64 if wanted["is_integer"] else np.float32)
        if not np.isfinite(values).all():
            raise ValueError(f"{wanted['name']}: holds NaN or an infinity; replace or remove such values")
        batch[wanted["name"]] = torch.from_numpy(values)
    return batch


class Preprocessing(nn.Module):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        divisor = stored("preprocessing.json")["divisor"]
        return tuple(values / divisor if values.is_floating_point() else values for values in inputs)
