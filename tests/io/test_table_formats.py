"""However a table was saved, it gives the clean file's run."""

import csv
import datetime
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import (
    LATEST,
    assert_same_run,
    assert_same_training,
    fit_on,
    predictions,
    preprocessing,
    trainctl,
)
from tables import HEADER, as_csv, changed, make_rows, table, write_table

ROWS = make_rows()
CLEAN = as_csv(ROWS)
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def with_comma(number):
    return str(number).replace(".", ",")


def with_days(pattern):
    return as_csv(changed(ROWS, day=lambda day: datetime.date.fromisoformat(day).strftime(pattern)))


def parquet(**types):
    columns = {name: [row[name] for row in OBJECTS] for name in HEADER}
    columns["day"] = [datetime.date.fromisoformat(day) for day in columns["day"]]
    arrays = {name: pa.array(cells).cast(types[name]) if name in types else cells for name, cells in columns.items()}
    out = io.BytesIO()
    pq.write_table(pa.table(arrays), out, row_group_size=40)
    return out.getvalue()


def workbook(engine):
    out = io.BytesIO()
    pd.DataFrame(OBJECTS).astype({"day": "datetime64[ns]"}).to_excel(out, engine=engine, index=False)
    return out.getvalue()


def lined_up():
    rows = changed(ROWS, town=lambda town: '"' + town.replace('"', '""') + '"')
    return "".join(" ".join(f"{cell:>10}" for cell in row) + " \n" for row in [HEADER, *rows])


SAVED = {
    "spaces": lined_up(),
    "spaces, with a tab among them": lined_up().replace(" 2024", "\t2024"),
    "xlsx with inline strings": workbook("openpyxl"),
    "xlsx with shared strings": workbook("xlsxwriter"),
    "UTF-8 and Windows-1252, joined": as_csv(ROWS[:50]).encode() + as_csv(ROWS[50:]).encode("cp1252"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "pipes": as_csv(ROWS, delimiter="|"),
    "semicolons and decimal commas": as_csv(changed(ROWS, size=with_comma, price=with_comma), delimiter=";"),
    "quoted decimal commas": as_csv(changed(ROWS, size=with_comma, price=with_comma)),
    "thousands and currency": as_csv(changed(ROWS, count="{:,}".format, price="${:,.2f}".format)),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 5),
    "quoted newlines": as_csv(changed(ROWS, town=lambda town: town.replace(" ", "\n"))),
    "empty lines": CLEAN.replace("\nr01", "\n\n\nr01") + "\n\n",
    "a title": "Pets of 2024\nExported on Monday, at noon\n\n" + CLEAN,
    "a title, padded": "Pets of 2024,,,,,,\n,,,,,,\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "stray spaces": as_csv([[f" {cell} " for cell in row] for row in ROWS], [f"{name} " for name in HEADER]),
    "letter case": as_csv(
        [*ROWS[:90], *changed(ROWS[90:], town=str.upper, kind=str.title)], [name.upper() for name in HEADER]
    ),
    "two files joined": as_csv(ROWS[:50]) + as_csv(ROWS[50:]),
    "days first": as_csv(changed(ROWS, day=lambda day: ".".join(reversed(day.split("-"))))),
    "days first, slashes": with_days("%d/%m/%Y"),
    "months first": with_days("%-m/%-d/%y 12:00 AM"),
    "a full stop": CLEAN.replace("Zürich", "Zürich.", 1).replace(",dog,", ",dog.,", 1),
    "month names": with_days("%B %-d, %Y"),
    "short month names": with_days("%d-%b-%Y"),
    "short month names first": with_days("%b %-d %Y"),
    "time zones of one digit": with_days("%Y-%m-%d 05:30+5:30"),
    "time zones": with_days("%Y-%m-%dT01:30:00+01:30"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": "".join(json.dumps(row) + "\n" for row in OBJECTS),
    "JSON Lines, gzip": gzip.compress("\r\n".join(json.dumps(row, ensure_ascii=False) for row in OBJECTS).encode()),
    "a JSON array": json.dumps(OBJECTS, indent=2),
    "Parquet": parquet(),
    "Parquet, other types": parquet(
        town=pa.dictionary(pa.int8(), pa.string()), day=pa.timestamp("ns"), count=pa.uint16(), kind=pa.large_string()
    ),
    "Parquet, gzip": gzip.compress(parquet()),
}


def assert_trains_as_clean(data, has_header=True):
    write_table()
    fit_on(table(), "max_duration=1ep")
    fit_on(data, "max_duration=1ep", "run_name=b")
    (assert_same_run if has_header else assert_same_training)("a", "b")
    assert preprocessing("b/checkpoints/latest-rank0")["class_names"] == ["cat", "dog", "émeu"]


@pytest.mark.parametrize("how", SAVED)
def test_a_table_trains_and_predicts_as_the_clean_file(how):
    Path("other").write_bytes(SAVED[how].encode() if isinstance(SAVED[how], str) else SAVED[how])
    assert_trains_as_clean(table(path="other"))
    assert [[*row.values()] for row in predictions("other")] == [[*row.values()] for row in predictions("t.csv")]


@pytest.mark.parametrize(
    "keys",
    ["target: column_6", f"target: kind, columns: [{', '.join(HEADER)}]", "target: column_6, header: false"],
)
def test_a_file_without_a_header_is_read(keys):
    write_table(name="bare.csv", header=None)
    assert_trains_as_clean(f"{{table: {{path: bare.csv, {keys}}}}}", has_header=False)


def test_another_encoding_can_be_named():
    Path("mac.csv").write_bytes(CLEAN.encode("mac_roman"))
    assert_trains_as_clean(table(path="mac.csv", more="encoding: macintosh"))
    answers = [predictions(name, checkpoint="b") for name in ("mac.csv", "t.csv")]
    assert answers == [predictions("t.csv")] * 2


def test_records_that_span_the_readers_blocks_stay_whole():
    rows = changed(make_rows(3000), id=lambda name: f"{name}\r\n{'ü' * 90}, and more")
    Path("t.csv").write_bytes(as_csv(rows, lineterminator="\r\n").encode("utf-16"))
    fit_on(table(), "max_duration=1ba")
    assert [row["id"] for row in predictions("t.csv")] == [row[0].replace("\r", "") for row in rows]


def test_only_a_number_that_nothing_settles_is_ambiguous():
    Path("t.csv").write_text("mass,kind\n" + "".join(f'"1,{200 + n}",{"ab"[n % 2]}\n' for n in range(32)))
    error = fit_on(table(), code=3).err
    assert 't.csv:2: column mass: "1,200" could be 1200 or 1.2; set decimal' in error
    for mark, mean in [("point", 1215.5), ("comma", 1.2155)]:
        fit_on(table(more=f"decimal: {mark}"), "--save_overwrite")
        assert preprocessing()["features"][0]["mean"] == pytest.approx(mean)


def test_a_date_that_could_be_two_needs_an_order():
    write_table()
    fit_on(table())
    Path("new.csv").write_text(as_csv(changed(ROWS[:1], day=lambda _: "01/02/2024")))
    error = trainctl("predict", LATEST, "new.csv", code=3).err
    assert 'new.csv:2: column day: "01/02/2024" could start with the day or the month; set --date_order' in error
    for order, meant in [("day_first", "2024-02-01"), ("month_first", "2024-01-02")]:
        write_table(changed(ROWS[:1], day=lambda _, meant=meant: meant))
        assert predictions("new.csv", "--date_order", order) == predictions("t.csv")


BROKEN = {
    "a stray word": (CLEAN.replace(f",{ROWS[4][1]},", ",big,"), 't.csv:6: column size: "big" is not a number'),
    "an extra cell": (CLEAN.replace("\nr004,", "\nr004,1,"), "t.csv:6: has 8 cells for 7 columns"),
    "an open quote": (as_csv(changed(ROWS, town=len)) + 'r,1,2,"Bath', "t.csv:98: column 4: its quote is never closed"),
    "bad JSON": ('{"a": 1, "kind": "x"}\n{"a": 2, kind}\n', "t.csv:2: is not valid JSON"),
    "cut Parquet": (parquet()[:-20], "t.csv: cannot be read as Parquet"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-50], "t.csv: "),
    "a cut workbook": (workbook("openpyxl")[:-200], "t.csv: the archive is truncated or damaged"),
    "an old workbook": (b"\xd0\xcf\x11\xe0" + bytes(40), "t.csv: is a workbook in Excel's old format"),
    "UTF-16 without a mark": (
        CLEAN.replace("ü", "u").replace("é", "e").encode("utf-16-le"),
        "set `encoding` to utf-16le",
    ),
    "Shift JIS": (CLEAN.replace("ü", "\u3001").replace("é", "e").encode("shift_jis"), "is not text in UTF-8"),
    "JSON below a comment": ('# Pets\n{"a": 1, "kind": "x"}\n', "t.csv:1: is not a JSON object"),
    "a frame as one object": (pd.DataFrame(OBJECTS).to_json(), 'as pandas does with orient="records"'),
    "nothing": ("", "t.csv: is empty"),
    "only a header": (as_csv([]), "t.csv: has no row with a value of kind"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_table_is_named_with_the_place(case):
    contents, message = BROKEN[case]
    Path("t.csv").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    assert message in fit_on(table(), code=3).err
    assert not Path("a").exists()


def test_a_file_that_does_not_show_its_notation_is_read_as_the_training_file_was():
    lines = [f"{n}.{n:03},5;{n % 12 + 1}/{n % 28 + 1}/2024;{n}" for n in range(1, 40)]
    Path("t.csv").write_text("\n".join(["mass;day;y", *lines]))
    fit_on("{table: {path: t.csv, target: y, task: regression}}")
    Path("new.csv").write_text("mass;day\n12.345;02/01/2024\n")
    Path("clear.csv").write_text("mass;day\n12345;2024-02-01\n")
    assert predictions("new.csv") == predictions("clear.csv")
    assert trainctl("predict", LATEST, "new.csv").err.count("as the training data was") == 2
    assert predictions("new.csv", "--decimal", "point") != predictions("clear.csv")
