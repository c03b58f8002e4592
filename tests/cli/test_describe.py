"""Help, the schema, completion, and the shipped recipes."""

import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from support import QUICKSTART, ROOT, SMALL, TRAINCTL, trainctl

RECIPES = sorted(ROOT.glob("recipes/*.yaml")) + sorted(ROOT.glob("tools/bench/*.yaml"))
FRAGMENTS = sorted(ROOT.glob("hparams/**/*.yaml"))


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(trainctl("describe", "--schema").out)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("path", RECIPES + FRAGMENTS, ids=lambda path: path.stem)
def test_every_shipped_file_passes_check_and_the_schema(path, validator):
    validator.validate(yaml.safe_load(path.read_text()))
    checked = trainctl("check", *([QUICKSTART] if path in FRAGMENTS else []), path).out
    validator.validate(yaml.safe_load(checked))
    assert path not in FRAGMENTS or checked != trainctl("check", QUICKSTART).out


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("seed", "sede"),
        ("dropout", "dropuot"),
        ("alpha_f", "alpha"),
        ("adamw", "adamx"),
        ("3ep", "3"),
        ("0.01", "fast"),
    ],
)
def test_the_schema_rejects_a_misspelling(right, wrong, validator):
    assert validator.is_valid(yaml.safe_load(SMALL))
    assert not validator.is_valid(yaml.safe_load(SMALL.replace(right, wrong)))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "grad_clip_norm  (number, above 0; default null)"),
        (["optimizer"], "decoupled_adamw\n    Adam whose"),
        (["adamw"], "weight_decay  (number, at least 0; default 0.01)"),
        (["optimizer.lr"], "optimizer.sgd.lr  (number, at least 0; required)"),
        (["num_workers"], "default 8"),
        (["prof_schedule"], "cyclic\n    Records cycles"),
    ],
)
def test_describe_gives_type_default_and_help(arguments, expected):
    assert expected in trainctl("describe", *arguments).out


def test_describe_suggests_a_key():
    assert "did you mean momentum?" in trainctl("describe", "momentun", code=2).err


def test_the_reference_page_is_current():
    assert (ROOT / "docs/reference.md").read_text() == trainctl("describe", "--markdown").out, (
        "run: tools/run describe --markdown > docs/reference.md"
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("trainctl in", ["init", "inspect"]),
        ("trainctl fit a.yaml --grad_", ["--grad_accum", "--grad_clip_norm"]),
        ("trainctl fit --res", ["--resume"]),
        ("trainctl describe optimizer.nest", ["optimizer.nesterov"]),
    ],
)
def test_bash_completes_commands_options_and_keys(words, expected):
    typed = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}"
    script = f'source <("$0" completion bash); {typed}; _trainctl; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script, TRAINCTL], text=True).split() == expected


@pytest.mark.parametrize("start", ["source ./_trainctl", "fpath+=($PWD); autoload compinit; compinit -uD"])
def test_zsh_completes_a_key_at_a_press_of_tab(start):
    Path("_trainctl").write_text(trainctl("completion", "zsh").out)
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell "$0; echo rea''dy"
        zpty -r shell seen '*ready*'
        zpty -w -n shell $'trainctl fit --grad_cl\t\C-aecho got \n'
        zpty -r shell seen $'*\ngot trainctl*\n'
        print -r -- ${seen##*got }
    """
    output = subprocess.check_output(["zsh", "-fc", script, start], text=True, timeout=60)
    assert "trainctl fit --grad_clip_norm" in output
