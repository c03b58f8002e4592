"""`predict -`, which answers each line as it arrives."""

import gzip
import json
import select
import signal
import subprocess
from pathlib import Path

import pytest

from images import folder, write_folder
from shipped import on_texts
from support import LATEST, PATIENCE_S, TRAINCTL, fit_on, trainctl
from tables import HEADER, as_csv, make_rows, table, write_columns, write_table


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
    rows[1][0], rows[2][0] = 'three\r\n"short"\rlines', '5" nail'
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
    found[1]["id"] = found[1]["id"].replace("\r\n", "\n").replace("\r", "\n")  # JSON keeps them.
    assert found + last == answers("new.csv")


def test_half_a_row_waits_and_an_error_names_the_line_of_the_pipe(rows):
    pipe = Pipe()
    first, second = as_csv(rows[:1]), as_csv(rows[1:2], None)
    assert [pipe.ask(first + second[:6]), pipe.ask(second[6:])] == answers("new.csv")[:2]
    rows[3][1] = "many"
    out, err = pipe.close(as_csv(rows[3:4], None), code=3)
    assert (out, "stdin:6: column size: " in err) == ([], True)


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


@pytest.mark.parametrize("lines", [['{"text": "a dog"}\n', '{"text": "the"}\n'], ["id,Text\n1,a dog\n", '2,"the"\n']])
def test_a_text_model_reads_records_as_it_would_from_their_file(lines):
    on_texts()
    file = Path("new.jsonl" if lines[0][0] == "{" else "new.csv")
    file.write_text("".join(lines))
    pipe, expected = Pipe(), answers(file)
    assert [pipe.ask(line) for line in lines] == expected
    pipe.close()
    Path("bare").write_bytes(gzip.compress(file.read_bytes()))
    assert trainctl("predict", LATEST, "bare").out == trainctl("predict", LATEST, file).out


def test_a_blank_line_of_one_column_is_answered_and_an_earlier_decimal_comma_is_remembered():
    write_columns(x=[at / 7 for at in range(64)], y=list("ab" * 32))
    fit_on(table("y"))
    Path("new.csv").write_text("x\n1\n\n")
    pipe = Pipe()
    assert [pipe.ask("x\n1\n"), pipe.ask("\n")] == answers("new.csv")
    pipe.ask('"44,5"\n')
    assert "3.500" in pipe.close("3.500\n", code=3)[1]


def test_a_key_in_two_spellings_is_refused(rows):
    cells = dict(zip(HEADER, rows[0], strict=True))
    Path("new.jsonl").write_text(json.dumps(cells) + "\n" + json.dumps({key.upper(): cells[key] for key in cells}))
    assert "spell them alike" in trainctl("predict", LATEST, "new.jsonl", code=3).err


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,body\n1,a dog\n", "stdin: has no column text"), ('{"text": "a"}\n{"txet": "a"}\n', "stdin:2: has no key")],
)
def test_a_table_without_the_texts_column_gets_no_answer_for_a_text_that_it_lacks(text, message):
    on_texts()
    assert message in Pipe().close(text, code=3)[1]


def test_messages_and_answers_name_the_pipe_and_not_its_copy(rows):
    rows[0][1] = 1e9
    assert "warning: stdin: column size: clipping" in Pipe().close(as_csv([HEADER, rows[0]]))[1]

    write_folder()
    fit_on(folder(), "run_name=b")
    image = Path("pets/cat/01.png").read_bytes()
    done = subprocess.run([TRAINCTL, "predict", "b", "-"], input=image, capture_output=True, check=True)
    assert done.stdout.splitlines()[1].startswith(b"/dev/stdin,")
