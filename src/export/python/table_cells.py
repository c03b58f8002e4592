"""Reads a table's cell as trainctl does. A rarer notation that only trainctl knows is an error here."""

import contextlib
import datetime
import functools
import itertools
import math
import numbers
import re
import unicodedata
from typing import Any

from export_folder import stored

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
PLACEHOLDERS = {"none", "-", "--", "\u2013", "\u2014", ".", "\\n", "<na>", "nat"}
DATE_FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y"]
DATE_FORMATS += ["%d %B %Y", "%B %d, %Y", "%b %Y", "%B %Y", "%b-%Y", "%m/%Y"]
READ_AS_TEXT = "read the file with dtype=str and keep_default_na=False"
ORDERED_DATE_FORMATS = {
    "day_first": ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"],
    "month_first": ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
}
TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def normalized(text: str) -> str:
    visible = "".join(sign for sign in unicodedata.normalize("NFKC", text) if unicodedata.category(sign) != "Cf")
    return " ".join(visible.split())


def folded(text: str) -> str:
    return normalized(text.casefold())


def number_with_mark(text: str, mark: str) -> float | None:
    """With that decimal mark. The other one may stand between groups of three digits."""
    separator = "," if mark == "." else "."
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{separator} ']\d{{3}})+"
    if re.fullmatch(rf"[+-]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?", text, re.ASCII):
        return float(re.sub(f"[{separator} ']", "", text).replace(mark, "."))
    return None


def is_blank(value: Any) -> bool:
    # pandas has NA and NaT.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    missing = stored("preprocessing.json")["missing"]
    if isinstance(value, numbers.Real):
        return math.isnan(value) or any(number_with_mark(text, ".") == value for text in missing)
    return str(value).strip().lower() in ("", *map(str.lower, missing))


def seconds_of(value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if parts := re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(am|pm)?", str(value).strip().lower()):
        hours = int(parts[1]) % 12 + 12 * (parts[4] == "pm") if parts[4] else int(parts[1])
        return 3600 * hours + 60 * float(parts[2]) + float(parts[3] or 0)
    raise ValueError("is no duration like 1:30:00; pass a timedelta")


def number_of(value: Any, feature: dict[str, Any]) -> float:
    unit = feature.get("unit", "")
    if unit == "duration":
        return seconds_of(value)
    if isinstance(value, numbers.Real):
        return float(value)
    text = normalized(str(value)).replace("\u2212", "-")
    if re.fullmatch("[+-]?inf(inity)?", text.lower()):
        return float(text)
    sign, text = ("-", text[1:]) if text.startswith("-") else ("", text)
    text = sign + text.removeprefix(normalized(unit)).removesuffix(normalized(unit)).strip()
    with_point, with_comma = (number_with_mark(text.removesuffix("%").strip(), mark) for mark in ".,")
    is_ambiguous = "," in text and None not in (with_point, with_comma) and "notation" not in feature
    prefers_comma = feature.get("notation") == "comma" and with_comma is not None
    number = with_comma if prefers_comma or with_point is None else with_point
    if number is None or is_ambiguous:
        raise ValueError("is no number, or could be either of two; pass a float")
    return number / 100 if text.endswith("%") else number


def written_time(text: str, feature: dict[str, Any]) -> datetime.datetime:
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    dates = DATE_FORMATS + ORDERED_DATE_FORMATS.get(feature.get("notation", ""), [])
    for date, time in itertools.product(dates, TIME_FORMATS):
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(text, date + time)
    raise ValueError("is no date like 2024-01-31; pass a datetime")


def time_of(value: Any, feature: dict[str, Any]) -> datetime.datetime:
    """One without a time zone counts as UTC."""
    text, unit = str(value).strip(), feature.get("unit")
    number = number_with_mark(text, ".") if unit else None
    if isinstance(value, datetime.datetime):
        time = value
    elif number is None:
        time = written_time(text, feature)
    elif unit == "yyyymmdd":
        digits = f"{number:.0f}"
        time = written_time(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}" if len(digits) == 8 else "", feature)
    else:
        seconds = {"serial": 86400 * (number - 25569), "unix_s": number, "unix_ms": number / 1000}[str(unit)]
        time = EPOCH + datetime.timedelta(seconds=seconds)
    return time if time.tzinfo else time.replace(tzinfo=datetime.timezone.utc)


def has_no_value(value: Any) -> bool:
    """For a number or a date."""
    return is_blank(value) or str(value).strip().lower() in PLACEHOLDERS


def numeric_cell(value: Any, feature: dict[str, Any]) -> float:
    """NaN for a blank. A date is in days since 1970."""
    if has_no_value(value):
        return math.nan
    if feature["type"] == "date":
        return (time_of(value, feature) - EPOCH).total_seconds() / 86400
    return number_of(value, feature)


def category_key(value: Any, feature: dict[str, Any]) -> str | float:
    """The spellings of one number have that number for a key."""
    if "part" in feature:
        if has_no_value(value):
            return ""
        time = time_of(value, feature)
        days = (time.replace(tzinfo=datetime.timezone.utc) - EPOCH).days
        if not -700_000 <= days < 2_900_000:  # Such as 9999-12-31, which trainctl holds to this range.
            time = EPOCH + datetime.timedelta(days=-700_000 if days < 0 else 2_900_000)
        return {"weekday": time.isoweekday(), "hour": time.hour, "month": time.month}[feature["part"]]
    text = str(value).strip()
    if is_blank(value) and text not in feature.get("words", []):
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(float(value)) < 1e15:
        return float(value)
    if isinstance(value, float):
        raise ValueError(f"has lost some of a code's digits; {READ_AS_TEXT}")
    if re.fullmatch(r"(?!0\d)[0-9.,+-]+", text) and not feature.get("keeps_case"):
        readings = (number_with_mark(text, mark) for mark in (",." if "," in text else ".,"))
        number = next((reading for reading in readings if reading is not None), math.inf)
        if abs(number) < 1e15:
            return number

    def word_of(spelling: str) -> str:
        return re.sub(r"(?<=[^\W\d_])\.$", "", folded(spelling)) if feature.get("drops_full_stop") else folded(spelling)

    spellings: list[str] = feature.get("spellings", [])
    if feature.get("keeps_case") or normalized(text) in spellings:
        return normalized(text)
    return next((usual for usual in spellings if word_of(usual) == word_of(text)), word_of(text))


@functools.cache
def category_codes(place: int) -> tuple[dict[str | float, int], dict[float, list[int]]]:
    """Of the feature at that place: each key's code, and the codes that a bare number may stand for."""
    codes: dict[str | float, int] = {}
    by_number: dict[float, list[int]] = {}
    for code, name in enumerate(stored("preprocessing.json")["features"][place]["categories"], 1):
        codes[name] = code
        if (number := number_with_mark(name, ".")) is not None:
            by_number.setdefault(number, []).append(code)
            if not re.match(r"0\d", name):
                codes[number] = code
    return codes, by_number


def category_code(value: Any, place: int) -> int:
    """They count from 1, and 0 is a rare or new category. It refuses what pandas' defaults have made ambiguous."""
    feature = stored("preprocessing.json")["features"][place]
    codes, by_number = category_codes(place)
    key = category_key(value, feature)
    if isinstance(value, float) and math.isnan(value):
        spellings = ("None", "none", "NA", "na", "N/A", "n/a", "null", "NULL", "nan", "NaN")
        if word := next((word for word in spellings if word in codes), None):
            raise ValueError(f"may be a blank or the category {word!r}; pass None for a blank, or {READ_AS_TEXT}")
    if isinstance(value, str) or not isinstance(key, float):
        return codes.get(key, 0)
    found = by_number.get(key, [0])  # 7 finds 007.
    if len(found) > 1:
        raise ValueError(f"may be any of several codes with zeros in front; {READ_AS_TEXT}")
    return found[0]
