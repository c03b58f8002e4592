"""A small table, and ways to write it."""

import csv
import io
from pathlib import Path

import numpy as np

from support import fit_on, preprocessing

HEADER = ["id", "size", "count", "town", "day", "kind", "price"]
TOWNS = ["Zürich", "New York", 'The "Old" Port', "Bath, Avon"]
KINDS = ["cat", "dog", "émeu"]


def make_rows(count=96, seed=0):
    """`kind` follows from `size`, and `price` from `size` and `town`, both with noise."""
    draw = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        size, town = round(float(draw.normal(50, 10)), 2), int(draw.integers(4))
        kind = KINDS[int(np.digitize(size + draw.normal(0, 4), [45, 55]))]
        price = round(1000 * size + 5000 * town + float(draw.normal(0, 500)), 2)
        day = f"2024-{draw.integers(1, 13):02}-{draw.integers(1, 29):02}"
        rows.append([f"r{number:03}", size, int(draw.integers(5000)), TOWNS[town], day, kind, price])
    return rows


def as_csv(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def write_table(rows=None, name="t.csv", header=HEADER):
    Path(name).write_text(as_csv(make_rows() if rows is None else rows, header))


def changed(rows, **changes):
    """The rows with a function applied to each named column."""
    return [
        [changes.get(name, lambda cell: cell)(cell) for name, cell in zip(HEADER, row, strict=True)] for row in rows
    ]


def table(target="kind", path="t.csv", more=""):
    return f"{{table: {{path: {path}, target: {target}, {more}}}}}"


def write_columns(name="t.csv", **columns):
    write_table(list(zip(*columns.values(), strict=True)), name, list(columns))


def features():
    """By column, and the parts of a date as `column/part`."""
    return {"/".join(filter(None, [one["name"], one.get("part")])): one for one in preprocessing()["features"]}


def fitted(more="", path="t.csv"):
    """The features of a table whose target is `y`."""
    fit_on(table("y", path, more), "max_duration=1ba", "--save_overwrite")
    return features()
