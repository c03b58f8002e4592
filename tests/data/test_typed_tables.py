"""Parquet, JSON and workbooks keep their types."""

import datetime as dt
import decimal
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from support import LATEST, fit_on, predictions, preprocessing, trainctl
from tables import features, fitted, table

N = 32
Y = [n + 0.5 for n in range(N)]


def write_parquet(name="t.parquet", **columns):
    pq.write_table(pa.table(columns), name)


def fitted_on_parquet(**columns):
    write_parquet(**columns, y=Y)
    return fitted(path="t.parquet")


def test_a_duration_is_seconds_in_any_unit():
    waits = [dt.timedelta(seconds=1.5 * n) for n in range(N)]
    wait = fitted_on_parquet(wait=pa.array(waits, pa.duration("us")))["wait"]
    assert (wait["mean"], wait["unit"]) == (pytest.approx(np.mean([one.total_seconds() for one in waits])), "duration")
    write_parquet("ns.parquet", wait=pa.array(waits, pa.duration("ns")))
    pd.DataFrame({"wait": waits}).to_csv("text.csv", index=False)
    assert predictions("ns.parquet") == predictions("text.csv") == predictions("t.parquet")
    Path("bare.csv").write_text("wait\n0.5\n")
    assert "is a plain number, not a duration" in trainctl("predict", LATEST, "bare.csv", code=3).err


def test_a_categorical_of_numbers_holds_categories():
    codes = pd.Categorical(100 + 7 * np.arange(N))
    pd.DataFrame({"x": codes[np.arange(N) % 3], "y": codes}).to_parquet("t.parquet")
    assert fitted(path="t.parquet")["x"]["type"] == "category"
    assert preprocessing()["num_classes"] == N


def test_a_duration_is_refused_where_training_had_plain_numbers():
    fitted_on_parquet(wait=Y)
    write_parquet("new.parquet", wait=pa.array([dt.timedelta(seconds=2)]))
    assert "is a duration, not a plain number" in trainctl("predict", LATEST, "new.parquet", code=3).err


def test_every_type_of_number_keeps_its_value_beside_text_with_decimal_commas():
    values = [decimal.Decimal(f"{n + 1}.125") for n in range(N)]
    columns = {f"decimal{bits}": pa.array(values, getattr(pa, f"decimal{bits}")(9, 3)) for bits in (32, 64, 128, 256)}
    columns["half"] = pa.array(np.array(values, np.float16))
    columns["clock"] = pa.array([dt.time(0, 0, n + 1, 125_000) for n in range(N)], pa.time64("us"))
    found = fitted_on_parquet(**columns, text=[f"{n},5" for n in range(N)])
    assert {name: found[name]["mean"] for name in columns} == pytest.approx(dict.fromkeys(columns, 16.625))
    assert found["text"]["mean"] == pytest.approx(16)


def test_lists_structs_and_maps_become_the_columns_that_json_gives():
    rows = [
        {"v": [n, n % 5 + 0.5][: 1 + n % 2], "user": {"age": 20 + n}, "m": {"k": n % 3}, "y": Y[n]} for n in range(N)
    ]
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = fitted_on_parquet(
        v=[row["v"] for row in rows],
        user=[row["user"] for row in rows],
        m=pa.array([[*row["m"].items()] for row in rows], pa.map_(pa.string(), pa.int64())),
    )
    assert [*found] == ["v.0", "v.1", "user.age", "m.k"]
    assert found["user.age"]["mean"] == pytest.approx(35.5)
    answers = predictions("t.parquet")
    assert predictions("t.jsonl") == answers
    # The first row's list is too short to bring the second column.
    Path("one.jsonl").write_text(json.dumps(rows[0]))
    assert float(predictions("one.jsonl")[0]["prediction"]) == pytest.approx(float(answers[0]["prediction"]), rel=1e-5)


def test_a_list_is_never_taken_for_text():
    write_parquet(note=[[{"role": "user", "content": "Hi"}]] * N, y=Y)
    error = fit_on(table("y", "t.parquet", "text: [note]"), code=2).err
    assert "the column note of t.parquet holds lists or objects" in error
    Path("t.jsonl").write_text('{"note": "Hi", "y": 1}\n{"note": ["Hi"], "y": 2}\n')
    assert "t.jsonl:2: column note: holds a list" in fit_on(table("y", "t.jsonl", "text: [note]"), code=3).err


def test_a_timestamp_has_the_hour_of_its_own_zone():
    times = pd.date_range("2024-03-25 08:00", periods=N // 2, freq="D", tz="Europe/Oslo")  # Summer time starts here.
    times = times.append(times + pd.Timedelta(hours=9))
    found = fitted_on_parquet(at=pa.array(times))
    assert found["at/hour"]["categories"] == ["8", "17"]
    assert found["at"]["mean"] == pytest.approx(np.mean([time.timestamp() for time in times]) / 86400, abs=1e-5)


def test_json_may_have_pythons_infinity_and_stand_on_one_long_line():
    rows = [{"x": float("inf") if n == 3 else n % 32, "pad": "x" * 20_000, "y": n % 2} for n in range(1024)]
    Path("t.json").write_text(json.dumps(rows))
    assert Path("t.json").stat().st_size > 16 << 20
    assert fitted(path="t.json")["x"]["max"] == 31


def test_a_workbook_keeps_formulas_results_rich_text_codes_times_and_merged_cells():
    with xlsxwriter.Workbook("t.xlsx", {"date_1904": True}) as book:
        book.add_worksheet("Read me").write("A1", "Notes on y")
        sheet = book.add_worksheet()
        formats = {
            code: book.add_format({"num_format": code}) for code in ("00000", "[h]:mm", "d/m/yy h:mm", '0.0 "days"')
        }
        sheet.write("C2", "Report")
        sheet.write_row("C4", ["band", "rich", "zip", "wait", "at", "stay", "shop", "y"])
        for n in range(N):
            row = 4 + n
            sheet.write_formula(row, 2, '=IF(A1,"low","high")', None, ["low", "high"][n % 2])
            sheet.write_rich_string(row, 3, "New ", book.add_format({"bold": True}), "York")
            sheet.write(row, 4, 501 + n % 2, formats["00000"])
            sheet.write_datetime(row, 5, dt.timedelta(hours=n), formats["[h]:mm"])
            sheet.write_datetime(row, 6, dt.datetime(2024, 1, 1, 6 + n % 2), formats["d/m/yy h:mm"])
            sheet.write(row, 7, n / 2, formats['0.0 "days"'])
            sheet.write(row, 9, Y[n])
        sheet.merge_range(4, 8, 19, 8, "north")
        sheet.merge_range(20, 8, 35, 8, "south")
    found = fitted(path="t.xlsx")
    categories = {name: feature["categories"] for name, feature in found.items() if "categories" in feature}
    assert categories == {
        "band": ["high", "low"],
        "rich": ["new york"],
        "zip": ["00501", "00502"],
        "shop": ["north", "south"],
        "at/hour": ["6", "7"],
    }
    midnight = (dt.date(2024, 1, 1) - dt.date(1970, 1, 1)).days
    means = [found[name]["mean"] for name in ("wait", "at", "stay")]
    assert means == pytest.approx([15.5 * 3600, midnight + 6.5 / 24, 7.75], rel=1e-8)
    assert preprocessing()["samples"] == N


def test_a_workbook_of_several_sheets_needs_one_named():
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as book:
        for name, shift in [("Old", 0), ("New", 100)]:
            pd.DataFrame({"x": np.add(Y, shift), "y": Y}).to_excel(book, sheet_name=name, index=False)
    assert "table.sheet: missing; t.xlsx has the sheets Old, New" in fit_on(table("y", "t.xlsx"), code=2).err
    assert fitted("sheet: New", path="t.xlsx")["x"]["mean"] == 116
    assert "--sheet: missing" in trainctl("predict", LATEST, "t.xlsx", code=2).err
    assert predictions("t.xlsx", "--sheet", "Old") != predictions("t.xlsx", "--sheet", "New")
    assert features()["x"]["min"] == 100.5


@pytest.mark.parametrize(("cell", "message"), [("=A2*2", "never calculated"), ("#DIV/0!", '"#DIV/0!" is not a number')])
def test_a_workbooks_cell_without_a_value_is_named(cell, message):
    book = openpyxl.Workbook()
    for row in [["x", "y"], *zip(Y, Y, strict=True), [cell, 1]]:
        book.active.append(row)
    book.save("t.xlsx")
    error = fit_on(table("y", "t.xlsx"), code=3).err
    assert "t.xlsx: row 34: column" in error and message in error
