"""From a table's rows to the network's input."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from export_folder import stored
from table_cells import category_code, folded, numeric_cell
from torch import Tensor, nn


def as_list(rows: Any) -> list[Any]:
    """Of mappings from a column's name to its cell."""
    if isinstance(rows, Mapping | str):
        raise TypeError("predict takes a list of rows or a DataFrame; for one row, write [row]")
    return list(rows.to_dict("records") if hasattr(rows, "to_dict") else rows)


def flattened(value: Any, path: str = "") -> dict[str, Any]:
    """Nested values get dotted names."""
    if not isinstance(value, Mapping | list):
        return {path: value}
    members = value.items() if isinstance(value, Mapping) else enumerate(value)
    parts = (flattened(inner, f"{path}.{key}" if path else str(key)) for key, inner in members)
    return {name: cell for part in parts for name, cell in part.items()}


def cell_of(row: Mapping[Any, Any], name: str) -> Any:
    if None in row:  # As csv.DictReader keeps them.
        raise ValueError(f"a row has more cells than columns: {row[None]!r}; put quotes around text that holds a comma")
    if name in row:
        return row[name]
    for key, value in flattened(row).items():
        if folded(key) == folded(name):
            return value
    raise ValueError(f"a row has no column {name!r}, which the model reads; it has {list(row)[:8]}")


def read_samples(rows: list[Any]) -> dict[str, Tensor]:
    """`numbers` has the numbers and dates, and `categories` the codes of the rest. One without columns is left out."""
    columns: dict[str, list[list[float]]] = {"numbers": [], "categories": []}
    for place, feature in enumerate(stored("preprocessing.json")["features"]):
        column: list[float] = []
        for value in [cell_of(row, feature["name"]) for row in rows]:
            try:
                if feature["type"] == "category":
                    column.append(category_code(value, place))
                else:
                    column.append(numeric_cell(value, feature))
            except (ValueError, OverflowError) as error:
                raise ValueError(f"column {feature['name']}: {value!r} {error}") from None
        columns["categories" if feature["type"] == "category" else "numbers"].append(column)
    types = {"numbers": torch.float64, "categories": torch.int64}
    return {name: torch.tensor(values, dtype=types[name]).T.contiguous() for name, values in columns.items() if values}


class Preprocessing(nn.Module):
    """Clips and standardises the numbers, encodes the categories, and puts all in the network's order."""

    def __init__(self) -> None:
        super().__init__()
        features = stored("preprocessing.json")["features"]
        numeric = [feature for feature in features if feature["type"] != "category"]

        def of_each(key: str, otherwise: float = 0) -> Tensor:
            return torch.tensor([feature.get(key, otherwise) for feature in numeric], dtype=torch.float64)

        self.origin = of_each("origin")
        self.mean = of_each("mean") - self.origin
        self.scale = 1 / of_each("std")
        least, greatest = of_each("min", -math.inf) - self.origin, of_each("max", math.inf) - self.origin
        self.margin = ((greatest - least) / 2).nan_to_num(posinf=0)
        self.low, self.high = least - self.margin, greatest + self.margin

        # `forward` makes the scaled numbers, then their flags of blanks, then a part for the categories.
        order: list[int] = []
        slots: list[tuple[int, int]] = []  # A column of `categories`, and its one-hot code or 0 for the code itself.
        numbers_done = 0
        for place, feature in enumerate(features):
            if feature["type"] == "category":
                for code in [0] if feature.get("is_coded") else range(1, len(feature["categories"]) + 1):
                    order.append(2 * len(numeric) + len(slots))
                    slots.append((place - numbers_done, code))
            else:
                order += [numbers_done] + [len(numeric) + numbers_done] * feature["flags_blanks"]
                numbers_done += 1
        self.order = torch.tensor(order)
        self.slot_columns = torch.tensor([column for column, _ in slots], dtype=torch.int64)
        self.slot_codes = torch.tensor([code for _, code in slots], dtype=torch.int64)

    def encode_numbers(self, values: Tensor) -> list[Tensor]:
        blanks = values != values
        values = (values - self.origin).float().double()  # As trainctl holds them.
        edge = values.maximum(self.low).minimum(self.high)
        clipped = edge + self.margin * ((values - edge) / self.margin.clamp(min=1e-30)).tanh()
        return [((clipped - self.mean) * self.scale).float().masked_fill(blanks, 0), blanks.float()]

    def encode_categories(self, codes: Tensor) -> Tensor:
        codes = codes.index_select(1, self.slot_columns)
        return torch.where(self.slot_codes == 0, codes.float(), (codes == self.slot_codes).float())

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        parts = self.encode_numbers(inputs[0]) if len(self.origin) > 0 else []
        if len(self.slot_codes) > 0:
            parts.append(self.encode_categories(inputs[-1]))
        return (torch.cat(parts, 1).index_select(1, self.order),)
