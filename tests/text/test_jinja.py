"""The subset of Jinja gives what jinja2 gives under `transformers`, or it stops."""

import itertools
import random
import re
import sys
import unicodedata
from pathlib import Path

import pytest
from transformers.utils import chat_template_utils

from templates import ask, fixed_date, is_error  # noqa: F401

CASES = Path(__file__).with_name("jinja_cases.txt").read_text().splitlines()  # ⏎ stands for a line break.
VARIABLES = {
    "text": "naïve 你好🙂",
    "rows": [{"name": "b", "age": 40, "tags": []}, {"name": "Á", "age": 7, "tags": ["x"]}, {"name": "a", "age": 40}],
    "schema": {"type": "array", "items": {"type": "string"}, "pop": 1, "_own": 2.5},
}
pytestmark = pytest.mark.usefixtures("fixed_date")


def in_python(source, variables):
    try:
        return chat_template_utils._compile_jinja_template(source).render(variables)
    except Exception as error:
        return {"error": repr(error)}


def rendered(source):
    return ask([{"source": source, "variables": [VARIABLES]}])[0][0]


def count_refused(cases):
    """Those that only Python renders. Any other difference fails."""
    by_source = itertools.groupby(cases, key=lambda case: case[0])
    answers = ask({"source": source, "variables": [case[1] for case in group]} for source, group in by_source)
    pairs = [(case, ours, in_python(*case)) for case, ours in zip(cases, itertools.chain(*answers), strict=True)]
    assert [pair for pair in pairs if not is_error(pair[1]) and pair[1] != pair[2]] == []
    return sum(is_error(ours) and not is_error(theirs) for _, ours, theirs in pairs)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[:40])
def test_a_template_renders_as_in_python(case):
    source = case.replace("⏎", "\n")
    assert rendered(source) == in_python(source, VARIABLES)


def listed(text):
    return [part.strip() for part in re.split("[;\n]", text.strip())]


VALUES = listed("""
    missing; none; true; 0; -3; 2.5; ''; '12'; ' a<B '; '<' | safe; []; [2, 1]; ['b', 'A']; (1, 'a'); [('k', 1)]; {}
    {'a': 1, 1: 'b'}; range(3); {'a': 1}.items(); {'a': 1}.keys(); [1, 0] | select; namespace(a=1); {}.items; range
""")
FILTERS = listed("""
    abs; capitalize; count; default; escape; first; float; indent; int; items; join; last; length; list; lower; max
    min; reverse; safe; select; reject; sort; string; sum; title; tojson; trim; unique; upper; dictsort
""")
LAZY_FILTERS = listed("items; reverse; select; reject; unique; map('length'); map(attribute=0); selectattr('a')")
TESTS = listed("""
    defined; undefined; none; boolean; true; false; integer; float; number; string; mapping; sequence; iterable
    callable; odd; even
""")
OF_ONE = [
    *(f"x | {name}" for name in FILTERS),
    *(f"x | {name} | list" for name in LAZY_FILTERS),
    *(f"x is {name}" for name in TESTS),
    *(f"x.{name}()" for name in listed("strip; split; splitlines; upper; title")),
    *(f"x.{name} is defined" for name in listed("a; count; get; index; real; split; start; update")),
    *listed("x; [x]; -x; not x; x[0]; x[-1]; x[1:]; x[::-1]; dict(x); range(x) | list; {x: 1}; x | last + '<'"),
]
OF_TWO = [
    *(f"x {operator} y" for operator in listed("+; -; *; /; //; %; ~; ==; <; >=; in; or; is sameas")),
    *listed("x[y]; x[y:]; x[::y]; x.get(y); x.split(y); x.strip(y); x.join(y); x.startswith(y); x.find(y)"),
    *listed("x | join(y); x | trim(y); x | replace(y, 1); x | indent(y); x | tojson(indent=y); x | sort(attribute=y)"),
]


def test_every_operation_on_every_type_gives_pythons_result_or_stops():
    def cases_of(expressions, pairs):
        start = "{% set values = [" + ",".join(VALUES) + "] %}{% set x, y = values[i], values[j] %}"
        return [(start + "{{ " + each + " }}", {"i": i, "j": j}) for each in expressions for i, j in pairs]

    indices = range(len(VALUES))
    cases = cases_of(OF_ONE, [(i, 0) for i in indices]) + cases_of(OF_TWO, list(itertools.product(indices, indices)))
    assert count_refused(cases) < 0.1 * len(cases)


def random_block(draws, depth, in_loop=False):
    def tag(text):
        return "{%" + draws.choice(["", "", "-", "+"]) + f" {text} " + draws.choice(["", "", "-", "+"]) + "%}"

    def inner(is_loop=False):
        return random_block(draws, depth - 1, is_loop)

    a, b = draws.choices(["a", "b", "text"], k=2)
    flat = [
        lambda: "".join(draws.choices([" ", "\n", "\r\n", "\t", "x", "\xa0"], k=3)),
        lambda: "{#" + draws.choice(["", "-", "+", " -", "- +"]) + "#}",
        lambda: "{{" + draws.choice(["", "-"]) + f" [{a}] " + draws.choice(["", "-"]) + "}}",
        lambda: tag(f"set {a} = {b} ~ {draws.randrange(9)}"),
        lambda: tag(f"set {a} = {draws.randrange(9)}"),
        lambda: "{{ m(1) if m is defined and outside }}",
        lambda: tag(draws.choice(["break", "continue"])) * in_loop,
    ]
    nested = [
        lambda: tag(f"if {a}") + inner(in_loop) + tag(f"elif {b}") + inner(in_loop) + tag("endif"),
        lambda: tag(f"for {a} in [0, 1] if {b} != 0") + inner(True) + tag("else") + inner() + tag("endfor"),
        lambda: tag(f"set {a}") + inner() + tag("endset"),
        lambda: tag("generation") + inner() + tag("endgeneration"),
    ]
    return "".join(draws.choice(flat + nested * (depth > 0))() for _ in range(draws.randrange(5)))


def test_white_space_and_scopes_follow_jinjas_rules_in_random_templates():
    draws = random.Random(0)
    macro = "{% macro m(a, b=text, outside=false) %}BODY{% endmacro %}"
    sources = [macro.replace("BODY", random_block(draws, 1)) + random_block(draws, 3) for _ in range(400)]
    assert count_refused([(source, {"text": "t", "outside": True}) for source in sources]) == 0


def test_every_character_is_cased_stripped_and_quoted_as_in_python():
    """Unicode 3.2 has its characters in every version of both libraries, though a few have gained a capital since."""
    known = [chr(code) for code in range(sys.maxunicode) if unicodedata.ucd_3_2_0.category(chr(code))[0] != "C"]
    letters = [each for each in known if each.upper() != each.lower() or each.title() != each]
    source = "{{ c | upper }}{{ c | capitalize }}"
    cases = [(each, {"c": letter}) for each in (source, "{{ c | lower }}") for letter in letters]
    assert count_refused(cases) < 120
    others = "".join([*map(chr, range(256)), *(each for each in known if unicodedata.category(each) != "Lo")])
    assert count_refused([("{{ [c] }}{{ c | tojson(true) }}{{ c.split() }}{{ c.splitlines() }}", {"c": others})]) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% include 'a' %}", "the tag `include` is not implemented"),
        ("{% call m() %}{% endcall %}", "the tag `call` is not implemented"),
        ("{% if false %}{{ 1 | wordwrap }}{% endif %}", "the filter `wordwrap` is not implemented"),
        ("{{ 1 is lower }}", "the test `lower` is not implemented"),
        ("{{ 2 ** 3 }}", "the operator ** is not implemented"),
        ("{% for x in [] recursive %}{% endfor %}", "recursive loops are not implemented"),
        ("{% macro m() %}{{ varargs }}{% endmacro %}", "`varargs` is not implemented"),
        ("{{ '%s' % 1 }}", "formatting with % is not implemented"),
        ("{{ '{}'.format(1) }}", "a string has no method `format` here"),
        ("{{ rows.append(1) }}", "a list has no method `append` here"),
        ("{{ text.__class__ }}", "the attribute `__class__` of a string is not implemented"),
        ("{{ rows | select }}", "printing a generator is not implemented"),
        ("{% set g = rows | select %}{{ g | first }}{{ g | list }}", "generator twice"),
        ("{{ 9223372036854775807 + 1 }}", "integers beyond 64 bits"),
        ("{{ 'ΟΣ' | lower }}", "changing the case of Σ"),
        ("{{ strftime_now('%c') }}", "%c in a date's format"),
        ("{{ rows[0].nothing.more }}", "cannot look into the undefined `nothing`"),
        ("{{ 'a' + none }}", "cannot add none to a string"),
        ("{{ raise_exception('No ' ~ 1) }}", 'it says "No 1"'),
        ("{% if true %}", "expected `endif`, got the end of the template"),
        ("{% endfor %}", "the tag `endfor` ends no open block"),
        ("{{ 'a }}", "a string is not closed"),
    ],
)
def test_an_error_gives_its_line_and_cause(source, cause):
    error = rendered("{# one\n#}{{ 'two\n' }}" + source)["error"]
    assert error.startswith("line 3: ")
    assert cause in error


def repeating(start, step, times):
    return (
        f"{{% set ns = namespace(x={start}) %}}{{% for _ in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    )


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("{% for a in range(99999) %}{% set b = range(99999) %}{% endfor %}", "more than 10,000,000 steps"),
        (repeating("[1]", "[ns.x, ns.x]", 60) + "{{ ns.x == ns.x }}", "more than 10,000,000 steps"),
        ("{{ range(100001) }}", "more than 100,000 items"),
        (repeating("'a'", "ns.x + ns.x", 60), "a text of more than 32,000,000 bytes"),
        ("{% set a = 'a' * 9999 %}{% for _ in range(9999) %}{{ a }}{% endfor %}", "more than 32,000,000 bytes"),
        (repeating("'a' * 99999", "ns.x ~ ''", 99999), "more than 1,000,000,000 bytes of text"),
        (repeating("[]", "[ns.x]", 99999), "nests more than 150 levels"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nests more than 600 levels"),
        ("{{" + "(" * 5000 + ")" * 5000 + "}}", "nests more than 150 levels"),
        ("{{ " + "not " * 5000 + "1 }}", "nests more than 150 levels"),
        ("{{ 1" + "|abs" * 5000 + " }}", "nests more than 150 levels"),
        ("{% if 1 %}" * 5000, "nests more than 150 levels"),
        ("a" * 1000001, "more than 1,000,000 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_template_that_runs_away_stops_at_a_limit(source, limit):
    assert limit in rendered(source)["error"]
