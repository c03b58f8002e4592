"""A table's cells are read as their owner meant, or the run stops and names the key."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from language import write_records
from support import LATEST, TRAINCTL, fit, fit_on, predictions, preprocessing, trainctl
from tables import features, fitted, table, write_columns, write_table

N = 120
X = np.random.default_rng(0).normal(size=N).round(4).tolist()
Y = [round(2 * x + 0.25, 4) for x in X]


def cycle(*values, count=N):
    return [values[n % len(values)] for n in range(count)]


def values(*arguments):
    return [float(row["prediction"]) for row in predictions(*arguments)]


def draw(name, *arguments):
    return getattr(np.random.default_rng(1), name)(*arguments, 3000)


WHOLE_NUMBERS = {
    "ids that are equally frequent": ("y", np.arange(3000) % 30, 30),
    "ids named label": ("label", draw("integers", 0, 77), 77),
    "a long tail named label": ("label", np.minimum(draw("geometric", 0.1), 40) - 1, 40),
    "codes named so": ("product_code", 1000 + 37 * draw("integers", 0, 50), 50),
    "ages": ("y", draw("normal", 45, 9).round().astype(int), 0),
    "ages named label": ("label", draw("normal", 45, 9).round().astype(int), 0),
    "counts": ("visits", draw("negative_binomial", 3, 0.3), 0),
    "prices": ("price", 99 + 50 * draw("integers", 0, 40), 0),
    "a few prices that never repeat": ("price", 1000 + 37 * np.arange(16), 0),
    "a flat run from zero": ("y", draw("integers", 0, 40), None),
    "scattered numbers that repeat": ("target", 1000 + 37 * draw("integers", 0, 50), None),
}


@pytest.mark.parametrize("case", WHOLE_NUMBERS)
def test_whole_numbers_are_classes_if_they_repeat_like_labels(case):
    name, targets, classes = WHOLE_NUMBERS[case]
    write_columns(x=np.arange(len(targets)) / 7, **{name: targets})
    ran = fit_on(table(name), "max_duration=1ba", code=2 if classes is None else 0)
    if classes is None:
        assert "table.task: missing" in ran.err
    else:
        assert preprocessing()["num_classes"] == classes


@pytest.mark.parametrize(
    ("labels", "more", "classes"),
    [
        (["NA", "EU", "APAC"], "", ["APAC", "EU", "NA"]),
        (["NA", "EMEA", "LATAM"], "", ["EMEA", "LATAM", "NA"]),
        (["Na", "Cl"], "", ["Cl", "Na"]),
        (["NA", "EU", "APAC"], "missing: [NA]", ["APAC", "EU"]),
        (["NA", "YES", "NO"], "", ["NO", "YES"]),
        (["NA", "male", "female"], "", ["female", "male"]),
    ],
)
def test_na_is_a_word_among_codes_and_a_blank_among_answers(labels, more, classes):
    write_columns(x=X, y=cycle(*labels))
    fitted(more)
    assert preprocessing()["class_names"] == classes
    rows = sum(label in classes for label in cycle(*labels))
    assert trainctl("eval", LATEST).result["metrics"]["metrics/eval/samples"] == rows


def test_a_rare_spelling_joins_its_usual_one_and_common_ones_stay_apart():
    write_columns(sex=["Male", *cycle("male", "female")[1:]], unit=["mw", *cycle("mW", "mW", "MW")[1:]], y=Y)
    found = fitted()
    assert (found["sex"]["categories"], found["unit"]["categories"]) == (["female", "male"], ["MW", "mW"])
    write_columns("new.csv", sex=["male", "MALE", "male", "male"], unit=["mW", "mW", "mw", "MW"])
    first, *others = values("new.csv")
    assert [other == first for other in others] == [True, True, False]
    assert fitted("case_sensitive: false")["unit"]["categories"] == ["mw"]


def test_a_target_with_two_common_spellings_needs_a_key():
    write_columns(x=X, y=cycle("mW", "MW", "kW"))
    assert "table.case_sensitive: missing" in fit_on(table("y"), code=2).err
    for choice, count in [("true", 3), ("false", 2)]:
        fitted(f"case_sensitive: {choice}")
        assert preprocessing()["num_classes"] == count
        assert trainctl("eval", LATEST).result["metrics"]["metrics/eval/samples"] == N


BODY = [[f"shop {n % 4}", 10 + n % 7, 100.5 + n] for n in range(40)]


def total(label, rows=BODY):
    return [label, sum(row[1] for row in rows), sum(row[2] for row in rows)]


TOTALS = {
    "labelled": [*BODY, total("Total")],
    "unlabelled": [*BODY, total("")],
    "of a filtered sheet": [*BODY, ["Grand total:", "", 9999.5]],
    "that are out of date": [*BODY, ["Total", 480, 4500.5]],
    "above the rest, by another name": [total("World"), *BODY],
    "above the rest": [total("Total"), *BODY],
    "with a mean and a footnote": [*BODY, total("Summe"), ["Average", 12.88, 120], ["Source: us", "", ""]],
    "of sections": [*BODY[:9], total("North Total", BODY[:9]), *BODY[9:], total("Subtotal", BODY[9:]), total("Total")],
}


@pytest.mark.parametrize("case", TOTALS)
def test_rows_of_totals_are_left_out(case):
    write_table(TOTALS[case], header=["shop", "staff", "y"])
    assert "of totals" in fit_on(table("y"), "max_duration=1ba").err
    assert (preprocessing()["samples"], preprocessing()["target"]["mean"]) == (40, 120)
    assert len(features()["shop"]["categories"]) == 4


def test_a_category_named_total_stays_and_so_do_totals_on_request():
    write_table([[["Shell", "Total"][n % 2], *row[1:]] for n, row in enumerate(BODY)], header=["shop", "staff", "y"])
    fitted()
    assert preprocessing()["samples"] == 40
    write_table(TOTALS["labelled"], header=["shop", "staff", "y"])
    fitted("drop_totals: false")
    assert preprocessing()["samples"] == 41


def test_infinities_are_numbers_beyond_all_others():
    write_columns(x=[x if n % 3 else "inf" for n, x in enumerate(X)], y=Y)
    assert "column x: clipping 40 values" in fit_on(table("y")).err
    assert features()["x"]["mean"] == pytest.approx(np.mean([x for n, x in enumerate(X) if n % 3]))
    write_columns("new.csv", x=["Infinity", 1e30, "-inf"])
    above, huge, below = values("new.csv")
    assert above == huge != below
    write_columns(x=X, y=["inf", *Y[1:]])
    assert 't.csv:2: column y: "inf" is too large' in fit_on(table("y"), "run_name=b", code=3).err


def test_numbers_with_one_unit_are_numbers():
    write_columns(mass=[f"{x + 10:.4f} kg" for x in X], age=cycle("1 year", "2 years", "3 years"), y=Y)
    found = fitted()
    assert [found["mass"]["mean"], found["age"]["mean"]] == pytest.approx([np.mean(X) + 10, 2])
    write_columns("new.csv", mass=["12 kg", "12kg", 12], age=[2] * 3)
    assert len(set(values("new.csv"))) == 1
    write_columns("new.csv", mass=["12 lb"], age=[2])
    assert 'new.csv:2: column mass: "12 lb" is not in the column' in trainctl("predict", LATEST, "new.csv", code=3).err


@pytest.mark.parametrize("patterns", [("{} kg", "{} g"), ("{}K", "{}"), ("${}", "€{}"), ("{:.0f}:10", "1:{:02.0f}:00")])
def test_a_column_in_two_units_is_refused(patterns):
    write_columns(x=[patterns[n % 2].format(n % 59 + 0.25) for n in range(N)], y=Y)
    assert "are not in one unit" in fit_on(table("y"), code=3).err


def test_times_and_accounting_formats_are_numbers():
    write_columns(
        at=cycle("8:30 AM", "12:15 AM", "1:00 PM"),
        lap=cycle("1:02.5", "0:59.5"),
        net=cycle("$1,000.00", "($400.00)", " $-   "),
        y=Y,
    )
    found = fitted()
    assert [found[name]["mean"] for name in ("at", "lap", "net")] == pytest.approx([7.25 * 3600, 61, 200])


@pytest.mark.parametrize("has_index", [False, True])
def test_aligned_columns_keep_blank_cells_and_names_of_two_words(has_index):
    frame = pd.DataFrame({"town": cycle("São Paulo", "Oslo"), "blood pressure": cycle(120, None, 90), "y": Y})
    frame.insert(2, "at", pd.date_range("2024-01-01 10:00", periods=N))
    frame.to_csv("t.csv", index=False)
    Path("t.txt").write_text(frame.to_string(index=has_index, na_rep=""))
    assert fitted(path="t.txt") == fitted()


def test_cells_between_single_spaces_must_all_be_there():
    np.savetxt("t.txt", np.array([X, X[::-1], Y]).T, header="a b y", fmt="%g")
    assert fitted(path="t.txt")["b"]["mean"] == pytest.approx(np.mean(X))
    Path("t.txt").write_text(Path("t.txt").read_text() + "1 2\n")
    assert "t.txt:122: has 2 cells for 3 columns" in fit_on(table("y", "t.txt"), "run_name=b", code=3).err


def test_versions_that_are_equal_as_numbers_need_a_key():
    write_columns(x=X, y=cycle("3.1", "3.10", "3.9"))
    assert "table.case_sensitive: missing" in fit_on(table("y", more="task: classification"), code=2).err
    fitted("task: classification, case_sensitive: true")
    assert preprocessing()["class_names"] == ["3.1", "3.10", "3.9"]


def test_a_code_page_is_named_with_a_sample():
    Path("t.csv").write_text("x,y\n" + "1,Омск\n2,Уфа\n" * 10, "cp1251")
    assert fit_on(table("y")).err.count('read as windows-1252; if "Îìñê" looks wrong') == 1


def test_a_column_that_is_constant_but_for_rounding_has_no_effect():
    write_columns(x=X, rate=cycle(0.3, 0.1 + 0.2), y=Y)
    assert "clipping" not in fit_on(table("y")).err
    write_columns("new.csv", x=[1, 1], rate=[0.3, 0.4])
    assert len(set(values("new.csv"))) == 1
    assert "column rate: clipping 1 value" in trainctl("predict", LATEST, "new.csv").err


def test_a_repeated_name_is_refused_where_it_matters():
    write_table(zip(X, Y, Y, strict=True), header=["x", "y", "y"])
    assert "has more than one column y" in fit_on(table("y"), code=2).err
    assert [*fitted("types: {y.1: ignore}")] == ["x"]
    write_table([[1, 2]], "new.csv", ["x", "x"])
    assert "has more than one column x" in trainctl("predict", LATEST, "new.csv", code=3).err
    assert "names X twice" in trainctl("init", "t.csv", "--target", "x", "--target", "X", code=2).err


@pytest.mark.parametrize("had_blanks", [False, True])
def test_a_blank_category_is_counted_if_training_had_none(had_blanks):
    write_columns(town=cycle("Oslo", "Lima", "" if had_blanks else "Rome", count=len(Y)), size=X, y=Y)
    fitted()
    write_table([["", 1], ["Oslo", 2], ["", 3]], "new.csv", ["town", "size"])
    said = trainctl("predict", LATEST, "new.csv").err
    assert ("town: zeros stand for 2 cells with a rare or new category, such as a blank" in said) != had_blanks


def test_every_category_with_five_rows_has_an_input_even_among_thousands_that_never_repeat():
    towns = [*(f"lone{n}x" for n in range(4000)), *cycle(*(f"town{n}x" for n in range(150)), count=750)]
    write_columns(town=towns, y=np.arange(len(towns)) / 3)
    assert "zeros stand for 4,000 cells with a rare or new category" in fit_on(table("y"), "max_duration=1ba").err
    assert set(features()["town"]["categories"]) == set(towns[4000:])


def test_sales_that_depend_on_the_weekday_are_learnt():
    days = pd.date_range("2022-01-01", periods=730)
    write_columns(day=days.date, y=100.5 + 50 * (days.weekday >= 5) + draw("normal", 0, 3)[:730])
    ran = fit(
        f"train_dataset={table('y')}",
        "val_dataset=None",
        "val_fraction=0.2",
        "train_batch_size=16",
        "max_duration=15ep",
    )
    assert ran.result["metrics"]["metrics/eval/R2"] > 0.9
    assert [*features()] == ["day", "day/weekday", "day/month"]
    assert [*fitted("calendar: false")] == ["day"]


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b %Y", "%m/%Y"])
def test_a_month_is_a_date(pattern):
    months = pd.date_range("2010-01", periods=N, freq="MS")
    write_columns(month=months.strftime(pattern), y=Y)
    found = fitted()
    assert [*found] == ["month", "month/month"]
    assert found["month"]["mean"] == pytest.approx(np.mean((months - pd.Timestamp("1970")).days))


@pytest.mark.parametrize(
    "write",
    [lambda day: day.strftime("%Y%m%d"), pd.Timestamp.timestamp, lambda day: (day - pd.Timestamp("1899-12-30")).days],
)
def test_numbers_in_a_column_named_like_a_date_are_dates(write):
    days = pd.date_range("2023-12-01", periods=N)
    write_columns(order_date=map(write, days), y=Y)
    found = fitted()
    assert [*found] == ["order_date", "order_date/weekday"]
    assert found["order_date"]["mean"] == pytest.approx(np.mean((days - pd.Timestamp("1970")).days))
    write_columns("new.csv", order_date=days.date)
    assert predictions("new.csv") == predictions("t.csv")


def test_months_may_be_the_names_of_columns():
    write_table(zip(X, Y, X, strict=True), header=["2019-01", "2019-02", "2019-03"])
    assert "taking 2019-03 for the target" in trainctl("init", "t.csv").err


def test_a_short_row_stops_the_run_unless_it_is_meant():
    write_columns(y=Y, a=X, b=X)
    fitted()
    Path("new.csv").write_text("a,b\n1,2\n3")
    assert "new.csv:3: ends before the column b" in trainctl("predict", LATEST, "new.csv", code=3).err
    Path("full.csv").write_text("a,b\n1,2\n3,\n")
    assert predictions("new.csv", "--pad_rows") == predictions("full.csv")
    Path("t.csv").write_text(Path("t.csv").read_text() + "1,2")
    assert "or set pad_rows" in fit_on(table("y"), "run_name=b", code=3).err


def test_a_cut_file_stops_the_run_also_if_its_target_comes_last():
    write_columns(a=X, b=X, c=X, d=X, y=Y)
    whole = Path("t.csv").read_text()
    Path("t.csv").write_text(whole + "1,2,3")
    assert "ends before the column d" in fit_on(table("y"), code=3).err
    Path("t.csv").write_text(whole + "Source: a survey, 2020")
    assert "1 row with a blank target" in fit_on(table("y")).err


@pytest.mark.parametrize(
    ("row", "lacking"),
    [({"a": 1, "B_": 2}, "b"), ({"b": 2}, "a"), ({"a": 1}, None), ({"a": None, "b": None, "note": "x"}, None)],
)
def test_a_key_that_json_lacks_is_blank_only_if_training_had_blanks_and_it_is_not_misspelt(row, lacking):
    write_columns(y=Y, a=X, b=["", *X[1:]])
    fitted()
    for name, second in (("new", row), ("nulls", {key: row.get(key) for key in "ab"})):
        Path(f"{name}.jsonl").write_text(f'{{"a": 1, "b": 2}}\n{json.dumps(second)}\n')
    if lacking:
        assert f"new.jsonl:2: has no key {lacking}" in trainctl("predict", LATEST, "new.jsonl", code=3).err
    assert predictions("new.jsonl", *["--pad_rows"] * bool(lacking)) == predictions("nulls.jsonl")


def test_evaluation_data_stops_at_a_misspelt_key_and_not_at_a_further_one():
    write_columns(y=Y, size=X, weight=["", *X[:0:-1]])
    fitted()

    def evaluate(second, code=0):
        Path("v.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in ({"y": 1, "size": 1, "weight": 2}, second))
        )
        return trainctl("eval", LATEST, "v.jsonl", code=code)

    error = evaluate({"y": 2, "size": 1, "wieght": 2}, code=3).err
    assert 'v.jsonl:2: has no key weight, which the model reads; correct "wieght"' in error
    assert "has no key size" in evaluate({"y": 2, "length": 1, "weight": 2}, code=3).err
    assert "size: filling 1 blank, where training had none" in evaluate({"y": 2, "weight": 2}).err
    with_null = evaluate({"y": 2, "size": 1, "weight": None})
    assert "filling" not in with_null.err
    assert evaluate({"y": 2, "size": 1, "note": "x"}).result["metrics"] == with_null.result["metrics"]
    Path("v.jsonl").write_text('{"y": 1, "size": 1}\n{"y": 2, "size": 2}\n')
    assert "no row has the key weight" in trainctl("eval", LATEST, "v.jsonl").err


@pytest.mark.parametrize(
    ("second", "lacking"),
    [
        ({"user": {"incmoe": 2}, "pets": [{"age": 3}]}, "user.income"),
        ({"uesr": {"income": 2}, "pets": [{"age": 3}]}, "user.income"),
        ({"user": {"income": 2}, "pets": [{"aeg": 3}]}, "pets.0.age"),
        ({"user": None, "pets": []}, None),
        ({"user.income": 2, "pets": None}, None),
    ],
)
def test_a_nested_key_may_not_be_misspelt_but_a_null_or_a_short_list_is_blank(second, lacking):
    rows = [
        {"user": {"income": float(x)}, "pets": [{"age": float(x) % 7}], "y": float(y)}
        for x, y in zip(X, Y, strict=True)
    ]
    write_records("t.jsonl", rows)
    fit_on(table("y", path="t.jsonl"))
    write_records("new.jsonl", [{"user": {"income": 1}, "pets": [{"age": 1}], "y": 1}, second | {"y": 2}])
    for command in ("predict", "eval"):
        error = trainctl(command, LATEST, "new.jsonl", code=3 if lacking else 0).err
        assert (f"new.jsonl:2: has no key {lacking}" in error) == bool(lacking)


def test_eval_of_a_file_without_the_target_points_to_predict():
    write_columns(y=Y, size=X)
    fitted()
    write_columns("new.csv", size=X)
    assert "so name their column, or use predict" in trainctl("eval", LATEST, "new.csv", code=2).err


def test_a_rows_answer_does_not_depend_on_its_neighbours():
    write_columns(x=X, z=X[::-1], y=Y)
    fit_on(table("y"))
    Path("alone.csv").write_text("x;z\n0.3;1.250\n")
    Path("beside.csv").write_text("x;z\n0.3;1.250\n" + "99999999;1\n" * 9)
    assert values("beside.csv")[0] == pytest.approx(values("alone.csv")[0], rel=1e-6)
    # These would make it 1250.
    Path("beside.csv").write_text("x;z\n0,3;1.250\n1;2,5\n")
    assert '"1.250" could be 1.25 or 1250; set --decimal' in trainctl("predict", LATEST, "beside.csv", code=3).err


def test_a_blank_line_in_one_column_is_answered_in_place_and_advice_can_be_followed():
    write_columns(x=X, y=Y)
    fit_on(table("y"))
    Path("new.csv").write_text("x\n1\n\n2\n")
    Path("named.csv").write_text("x\n1\nunknown\n2\n")
    assert "add it to `--missing`" in trainctl("predict", LATEST, "named.csv", code=3).err
    assert values("new.csv") == values("named.csv", "--missing", "unknown")
    assert len(values("new.csv")) == 3


def test_a_random_split_through_patients_is_refused():
    write_columns(patient_id=[f"p{n // 4}" for n in range(N)], x=X, y=np.repeat(draw("integers", 0, 2)[:30], 4))
    split = f"train_dataset={table('y')}", "val_dataset=None", "val_fraction=0.2", "train_batch_size=16"
    assert "set val_group: patient_id" in fit(*split, code=2).err
    fit(*split, "val_group=patient_id")
    assert [*features()] == ["x"]


@pytest.mark.parametrize("start", [b"x,y\n1,a\n", b'{"x": 1, "y": "'])
def test_an_endless_line_is_refused_without_being_held(start):
    def peak_kb(parts):
        Path("t.csv").write_bytes(gzip.compress(start) + gzip.compress(b"1" * (1 << 24)) * parts)
        arguments = [str(TRAINCTL), "init", "t.csv", "--target", "y"]
        errors = [(os.POSIX_SPAWN_OPEN, 2, "err", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)]
        _, status, usage = os.wait4(os.posix_spawn(arguments[0], arguments, os.environ, file_actions=errors), 0)
        assert os.waitstatus_to_exitcode(status) == 3
        assert "a line or a row may have at most 16 MiB" in Path("err").read_text()
        return usage.ru_maxrss

    assert peak_kb(64) < peak_kb(2) + 20_000
