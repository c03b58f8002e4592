"""`predict -`, which answers each line as it arrives."""

import gzip
import json
import select
import signal
import subprocess
from pathlib import Path

import pytest

from shipped import on_texts
from support import LATEST, PATIENCE_S, TRAINCTL, fit_on, trainctl
from tables import HEADER, as_csv, make_rows, table, write_table


class Pipe:
    def __init__(self, *arguments):
        command = [TRAINCTL, "predict", LATEST, "-", "--format", "jsonl", *arguments]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(command, bufsize=0, **streams)

    def ask(self, text):
        self.process.stdin.write(text.encode())
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0]
        return json.loads(self.process.stdout.readline())

    def close(self, text="", code=0):
        out, err = self.process.communicate(text.encode(), timeout=PATIENCE_S)
        assert self.process.returncode == code, err
        return [json.loads(line) for line in out.splitlines()], err.decode()


def answers(file):
    lines = trainctl("predict", LATEST, file, "--format", "jsonl").out.splitlines()
    return [pytest.approx(json.loads(line), abs=1e-6) for line in lines]


@pytest.fixture
def rows():
    write_table()
    fit_on(table())
    rows = make_rows(6, seed=1)
    rows[1][0], rows[2][0] = 'two\n"lines"', '5" nail'
    write_table(rows, "new.csv")
    return rows


@pytest.mark.parametrize(
    ("start", "line_of"),
    [
        (
            "\ufeffA title\n\n" + ",".join(HEADER) + "\n",
            lambda row: as_csv([row], None).replace('"5"" nail"', '5" nail'),
        ),
        (";".join(HEADER) + "\r\n", lambda row: as_csv([row], None, delimiter=";", lineterminator="\r\n")),
        ("", lambda row: as_csv([row], None)),
        ("", lambda row: json.dumps(dict(zip(HEADER, row, strict=True)), indent=1) + "\n\n"),
    ],
)
def test_each_row_is_answered_before_the_next_is_sent(rows, start, line_of):
    pipe = Pipe()
    found = [pipe.ask(start * (at == 0) + line_of(row)) for at, row in enumerate(rows[:-1])]
    last, _ = pipe.close(line_of(rows[-1]).rstrip())
    assert found + last == answers("new.csv")


def test_half_a_row_waits_and_an_error_names_the_line_of_the_pipe(rows):
    pipe = Pipe()
    first, second = as_csv(rows[:1]), as_csv(rows[1:2], None)
    assert [pipe.ask(first + second[:6]), pipe.ask(second[6:])] == answers("new.csv")[:2]
    rows[3][1] = "many"
    out, err = pipe.close(as_csv(rows[3:4], None), code=3)
    assert (out, "stdin:5: column size: " in err) == ([], True)


def test_an_object_without_the_id_gets_a_blank_one(rows):
    pipe = Pipe()
    cells = dict(zip(HEADER, rows[0], strict=True))
    with_id = pipe.ask(json.dumps(cells) + "\n")
    del cells["id"]
    assert pipe.ask(json.dumps(cells) + "\n") == with_id | {"id": ""}
    pipe.process.send_signal(signal.SIGTERM)
    assert pipe.process.wait(PATIENCE_S) == 75


def test_a_large_table_and_a_gzipped_one_get_the_answers_of_the_file(rows):
    write_table(rows * 30_000, "large.csv")
    expected = subprocess.check_output([TRAINCTL, "predict", LATEST, "large.csv"])
    for data in (Path("large.csv").read_bytes(), gzip.compress(Path("large.csv").read_bytes(), 1)):
        found = subprocess.check_output([TRAINCTL, "predict", LATEST, "-"], input=data)
        assert [line.split(b",")[:-1] for line in found.splitlines()] == [
            line.split(b",")[:-1] for line in expected.splitlines()
        ]


def test_each_line_of_text_is_answered_whatever_its_quotes():
    on_texts()
    lines = ['"an open quote\n', "\n", "{a brace\n"]
    Path("new.txt").write_text("".join(lines))
    pipe = Pipe()
    assert [pipe.ask(line) for line in lines] == answers("new.txt")
    assert pipe.close()[0] == []
