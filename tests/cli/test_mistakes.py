"""What a new user gets wrong. Each mistake gives one line and its exit code, and changes no file."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support import LATEST, TRAINCTL, assert_same_run, fit, trainctl

MISTAKES = [
    ("fti small.yaml", 2, "fti: unknown command; did you mean fit?"),
    ("help fti", 2, "fti: unknown command; did you mean fit?"),
    ("small.yaml", 2, "did you mean trainctl fit small.yaml?"),
    ("fit", 2, "no recipe is given"),
    ("fit ''", 2, "an argument is empty"),
    ("fit nope.yaml", 2, "nope.yaml: cannot read"),
    ("fit small.yaml lr 0.1", 2, "lr: there is no such file; to set a key, write lr=0.1"),
    ("fit a", 2, "did you mean a/recipe.yaml?"),
    ("fit model", 2, "model: not a recipe"),
    ("fit t.csv", 2, "t.csv:1: a recipe is a mapping"),
    ("fit small.yaml", 2, "a: holds a run already"),
    ("fit small.yaml --profil", 2, "--profil: unknown option; did you mean --profile?"),
    ("fit small.yaml --pause_at 1ep", 2, "did you mean --pause-at?"),
    ("fit small.yaml --devic cpu", 2, "unknown key; did you mean device?"),
    ("fit small.yaml -n two", 2, '-n: "two" is not a whole number'),
    ("fit small.yaml -n 1e9", 2, "-n: 1e9 is too large"),
    ("fit small.yaml --pause-at 3 --dry-run", 2, '--pause-at: "3" has no unit'),
    ("fit small.yaml --dump=small.yaml", 2, "small.yaml: exists already"),
    ("fit small.yaml --dump=new/", 2, "new/: names a folder"),
    ("fit small.yaml output_dir=t.csv", 5, "t.csv/a: cannot make the folder"),
    ("check folder", 2, "folder: cannot read: Is a directory"),
    ("check small.yaml --origin", 2, "did you mean --origins?"),
    ("init ''", 2, "init: an argument is empty"),
    ("init nope.csv", 3, "nope.csv: cannot read"),
    ("init empty.csv", 3, "empty.csv: is empty"),
    ("init t.csv kind", 2, "init: cannot take kind"),
    ("init t.csv --target knd", 2, "did you mean kind?"),
    ("init t.csv -o t.csv", 2, "t.csv: exists already"),
    ("init t.csv -o new/", 2, "-o: new/ is not a regular file"),
    ("eval", 2, "the checkpoint must come first"),
    ("eval folder", 3, "folder: is not the folder of one run"),
    ("eval small.yaml model", 3, "small.yaml: is text or data, not a checkpoint"),
    ("eval model --ouput x", 2, "did you mean --output?"),
    ("eval model -o model", 2, "-o: model is being read"),
    ("eval model -o folder", 2, "-o: folder is not a regular file"),
    ("eval model -o pipe", 2, "-o: pipe is not a regular file"),
    ("eval model -o t.csv/x", 5, "t.csv: cannot make the folder"),
    ("predict model", 2, "predict: an argument is missing"),
    ("predict t.csv model", 3, "t.csv: is text or data, not a checkpoint"),
    ("predict model nope.csv", 3, "nope.csv: no such file"),
    ("predict model - </dev/null", 3, " stdin: is empty"),
    ("predict model t.csv out.csv", 2, "predict: cannot take"),
    ("predict model t.csv --probabilites", 2, "did you mean --probabilities?"),
    ("predict model t.csv --delimiter ab", 2, '--delimiter: "ab" is not a delimiter'),
    ("predict model t.csv --batch_size 0", 2, "--batch_size: 0 is too small"),
    ("predict model t.csv --output=~/t.csv", 2, "-o: ~/t.csv is being read"),
    ("predict model t.csv -o new/", 2, "-o: new/ is not a regular file"),
    ("generate model hello", 2, "write trainctl generate CHECKPOINT [--prompt TEXT"),
    ("generate model --promt hello", 2, "did you mean --prompt?"),
    ("generate model --top_p 2", 2, "--top_p: 2 is out of range"),
    ("export model", 2, "export: -o is missing"),
    ("export nope -o out", 3, "nope: cannot read"),
    ("export model -o t.csv", 5, "t.csv: cannot make the folder"),
    ("inspect empty.csv", 3, "empty.csv: the file is empty"),
    ("inspect model --all", 2, "--all: unknown option; see trainctl inspect --help"),
    ("sweep small.yaml", 2, "sweep: nothing varies"),
    ("sweep small.yaml --gird lr=1,2", 2, "--gird: unknown option; did you mean --grid?"),
    ("fit small.yaml -n", 2, "--nproc: has no value"),
    ("sweep small.yaml --grid lr", 2, "--grid lr: has no key"),
    ("sweep small.yaml --grid lr=1,2 -j 0", 2, "-j: 0 is too small"),
    ("sweep small.yaml --grid lr=1,2 --metric Acuracy", 2, "--metric: Acuracy is not measured"),
    ("sweep small.yaml --random 'lr=uniform(0,1)' --samples 1e9", 2, "fewer --samples"),
    ("runs t.csv", 3, "t.csv: is not a folder"),
    ("runs a --srot lr", 2, "did you mean --sort?"),
    ("report folder", 3, "folder: holds no runs"),
    ("report a -o t.csv", 2, "-o: t.csv exists and is no page"),
    ("describe --scheme", 2, "did you mean --schema?"),
    ("completion fish", 2, "fish: unknown shell"),
    *[
        (f"{command} {redirection}", 5, "stdout: cannot write")
        for command in ("check small.yaml", "eval model progress_bar=false log_to_console=false", "predict model t.csv")
        for redirection in (">/dev/full", ">&-")
    ],
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Filled by the first test, in whose environment the binary is run."""
    return tmp_path_factory.mktemp("originals") / "files"


@pytest.fixture
def files(originals, monkeypatch):
    if not originals.exists():
        Path("t.csv").write_text("x,y,kind\n" + "".join(f"{i % 7},{i * i % 11},{'ab'[i % 2]}\n" for i in range(60)))
        trainctl("init", "t.csv", "--target", "kind", "-o", "t.yaml")
        trainctl("fit", "t.yaml", "run_name=a", "output_dir=.", "max_duration=1ep")
        shutil.copy(LATEST, "model")
        shutil.copytree(".", originals)
    else:
        shutil.copytree(originals, ".", dirs_exist_ok=True)
    Path("empty.csv").touch()
    Path("folder").mkdir()
    os.mkfifo("pipe")
    monkeypatch.setenv("HOME", os.getcwd())


def in_shell(line):
    return subprocess.run(
        ["bash", "-c", f"{shlex.quote(TRAINCTL)} {line}"], capture_output=True, text=True, timeout=300
    )


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] != "cache"}


@pytest.mark.parametrize(("line", "code", "message"), MISTAKES, ids=[line for line, *_ in MISTAKES])
def test_a_mistake_gives_one_message_and_changes_no_file(files, line, code, message):
    before = contents()
    done = in_shell(line)
    assert (done.returncode, done.stderr.count("\n")) == (code, 1), done.stderr
    assert message in " " + done.stderr
    assert contents() == before


@pytest.mark.parametrize("line", ["init t.csv", "eval model", "predict model t.csv", "report a"])
def test_a_dash_for_the_output_means_stdout(files, line):
    before = contents()
    assert trainctl(*line.split(), "-o", "-").out
    assert contents() == before


def test_a_run_with_closed_streams_writes_the_same_files():
    fit()
    assert in_shell("fit small.yaml run_name=b >&- 2>&-").returncode == 0
    assert_same_run("a", "b")


def test_a_run_that_cannot_print_its_result_says_so():
    done = in_shell("fit small.yaml >/dev/full")
    assert done.returncode == 0
    assert "stdout: cannot write the result line" in done.stderr
    assert '"finished"' in Path("a/result.json").read_text()


def test_an_export_over_another_stops_at_what_it_would_leave(files):
    trainctl("export", "model", "-o", "out")
    Path("out/config.json").write_text("{}")
    assert "out/config.json: would stay" in trainctl("export", "model", "-o", "out", "--overwrite", code=2).err
    assert "holds a run" in trainctl("export", "model", "-o", "a", "--overwrite", code=2).err
    assert Path("out/config.json").read_text() == "{}"


def test_help_takes_a_command():
    assert trainctl("help", "fit").out == trainctl("fit", "--help").out
