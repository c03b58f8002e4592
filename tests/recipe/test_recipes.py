"""The recipe language, through `check`."""

import json
import os
from pathlib import Path

import pytest
import yaml

from support import COMPAT, SMALL, needs_compat, resolved, trainctl, write_files


def problems(*arguments, **options):
    return trainctl("check", *arguments, code=2, **options).err.splitlines()


def test_all_problems_come_at_once_with_place_and_remedy():
    text = SMALL.replace("lr: 0.01", "weight_decy: 1").replace("3ep", "10").replace("fp32", "fp23")
    write_files(bad=text.replace("train_batch_size: 144\n", "") + "seed: 2\n")
    assert problems("bad.yaml", "--dropuot", "0") == [
        "bad.yaml:1: train_batch_size: missing; add it. Samples in one optimizer step, over all ranks.",
        "bad.yaml:6: optimizer.adamw.weight_decy: unknown key; did you mean weight_decay?",
        'bad.yaml:9: max_duration: "10" has no unit; write 10ep or 10ba',
        'bad.yaml:10: precision: "fp23" is not an option; did you mean fp32?',
        "bad.yaml:13: seed: duplicate key, also at bad.yaml:11; remove one of the two",
        "command line: dropuot: unknown key; did you mean dropout?",
    ]


@pytest.mark.parametrize(
    "words",
    [
        ["--optimizer.adamw.lr", "0.5"],
        ["--optimizer.adamw.lr=0.5"],
        ["optimizer.adamw.lr=0.5"],
        ["optimizer.lr=.5"],
        ["--lr", "5e-1"],
        ["adamw.lr=1", "lr=0.5"],
    ],
)
def test_every_spelling_of_an_override_means_the_same(words):
    assert resolved("small.yaml", *words)["optimizer"]["adamw"]["lr"] == 0.5
    assert resolved(*words, "small.yaml")["optimizer"]["adamw"]["lr"] == 0.5


@pytest.mark.parametrize(
    ("words", "path", "expected"),
    [
        (["--deterministic_mode"], "deterministic_mode", True),
        (["--deterministic_mode", "seed=5"], "seed", 5),
        (["--progress_bar", "0"], "progress_bar", False),
        (["--betas", "0.5", "0.6"], "optimizer.adamw.betas", [0.5, 0.6]),
        (["betas=[0.5, 0.6]"], "optimizer.adamw.betas", [0.5, 0.6]),
        (["--hidden"], "model.mlp.hidden", []),
        (["hidden+=8", "hidden+=4", "hidden-=16"], "model.mlp.hidden", [8, 4]),
        (["--validate_every_n_epochs", "-1"], "validate_every_n_epochs", -1),
        (["--run_name", "lr=0.1, #2: [x]"], "run_name", "lr=0.1, #2: [x]"),
        (["run_name=007"], "run_name", "007"),
        (["run_name=no"], "run_name", "no"),
        (["seed=None"], "seed", None),
        (["train_batch_size=1e3"], "train_batch_size", 1000),
        (["--lr", "0.3", "--optimizer", "sgd"], "optimizer.sgd.lr", 0.3),
        (["--optimizer", "adamw"], "optimizer.adamw.lr", 0.01),
        (["optimizer={adamw: {eps: 1}}"], "optimizer.adamw.lr", 0.001),
        (["optimizer=None", "lr=0.2"], "optimizer.decoupled_sgdw.lr", 0.2),
        (["train_dataset.shuffle=no"], "train_dataset.digits.shuffle", False),
        (["datadir=x"], "train_dataset.digits.datadir", None),
        (["--device", "auto"], "device", {"auto": {}}),
        (["dataloader={timeout: 3}"], "dataloader.timeout", 3),
        (
            ["load_path=x", "load_object_store.provider=S3", "container=b", "--extra_init_kwargs", '{"secure": false}'],
            "load_object_store.extra_init_kwargs",
            {"secure": False},
        ),
    ],
)
def test_an_override_sets_its_key(words, path, expected):
    value = resolved("small.yaml", *words)
    for key in path.split("."):
        value = value[key]
    assert value == expected


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (
            ["--schedulers", "linear_decay", "cosine_decay", "cosine_decay"],
            ["linear_decay", "cosine_decay", "cosine_decay+1"],
        ),
        (["--schedulers"], []),
        (["schedulers+=constant", "constant.alpha=0.5"], ["cosine_decay", "constant"]),
        (["schedulers.constant+half={alpha: 0.5}"], ["cosine_decay", "constant+half"]),
        (["schedulers+=constant", "schedulers-=cosine_decay"], ["constant"]),
        (["schedulers.cosine_decay=None"], []),
    ],
)
def test_a_list_of_choices_can_be_replaced_added_to_and_shortened(words, names):
    assert list(resolved("small.yaml", *words)["schedulers"]) == names


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--shuffle", "false"], "ambiguous; write train_dataset.digits.shuffle or val_dataset.digits.shuffle"),
        (["--optimizer.adam.lr", "1"], "adam is not chosen; add optimizer=adam"),
        (["--max_dur", "1ep"], "did you mean max_duration?"),
        (["--lr"], "needs a value"),
        (["--lr", "-1e-3"], "must be at least 0"),
        (["--seed", "1", "2"], "takes one value"),
        (["seed+=1"], "is not a list"),
        (["-x"], "unknown option"),
        (["max_duration=1.5ep"], "count batches with ba"),
        (["max_duration=1dur"], "use ep, ba, sp or tok"),
        (["grad_accum=200"], "cannot be made of 144 samples"),
        (["grad_accum=auto", "pipeline={stages: 2}"], "auto does not work with a pipeline"),
        (["val_fraction=0.1"], "val_dataset is set too"),
        (["optimizer=adamx"], "did you mean adam"),
        (["optimizer=sgd"], "optimizer.sgd.lr: missing"),
        (["optimizer={sgd: {lr: 1}, adam: {}}"], "takes one choice"),
        (["optimizer={sgd: {lr: 1"], "close the {"),
        (["save_filename=ep{epoc}"], "did you mean epoch?"),
        (["run_name=../x"], "not a folder inside output_dir"),
        (["optimizers={adam: {}}"], "the key is optimizer"),
        (["--algorithms", "mixupp"], "did you mean mixup?"),
        (["loggers={wandb: {log_artifacts: true}}"], "upload checkpoints with object_store"),
        (
            ["val_dataset=None", "evaluators={evaluator: {label: x, eval_dataset: digits}}", "label=y"],
            "label: unknown key",
        ),
        (["absent.yaml"], "absent.yaml: cannot read"),
    ],
)
def test_a_bad_override_is_an_error(words, message):
    [line] = problems("small.yaml", *words)
    assert message in line


def test_a_flag_beats_a_variable_which_beats_the_recipe():
    env = {"TRAINCTL_OPTIMIZER__LR": "0.2", "TRAINCTL_SEED": "7", "SEED": "9", "MAX_DURATION": "1ba"}
    text = trainctl("check", "small.yaml", "seed=8", "--origins", env=env).out
    lines = {line.split(":")[0].strip(): " ".join(line.split()[1:]) for line in text.splitlines()}
    assert lines["lr"] == "0.2 # TRAINCTL_OPTIMIZER__LR"
    assert lines["seed"] == "8 # command line"
    assert lines["max_duration"] == "3ep # small.yaml:10"
    assert lines["grad_accum"] == "1 # default"
    assert problems("small.yaml", env={"TRAINCTL_SEDE": "1"}) == [
        "TRAINCTL_SEDE: sede: unknown key; did you mean seed?"
    ]


def test_a_later_recipe_is_laid_over_an_earlier_one():
    write_files(top="optimizer: {sgd: {lr: 1}}\nmodel: {mlp: {dropout: 0}}\nseed: null\nschedulers: {constant: {}}")
    os.rename("top.yaml", "lr=1.yaml")
    recipe = resolved("small.yaml", "lr=1.yaml")
    assert list(recipe["optimizer"]) == ["sgd"]
    assert (recipe["model"]["mlp"]["hidden"], recipe["model"]["mlp"]["dropout"], recipe["seed"]) == ([16], 0, None)
    assert list(recipe["schedulers"]) == ["cosine_decay", "constant"]
    write_files(listed="schedulers: [constant]")
    assert list(resolved("small.yaml", "listed.yaml")["schedulers"]) == ["constant"]


def test_inheritance_goes_from_own_values_to_deeper_to_later_files():
    Path("parts").mkdir()
    Path("parts/first.yaml").write_text("inherits: ../small.yaml\nseed: 2\ngrad_accum: 2\ndatadir: '{recipe_dir}/data'")
    write_files(
        second="seed: 3\noptimizer: {adamw: {lr: 0.2, eps: 0.2, weight_decay: 0.2}}",
        deep="seed: 4\noptimizer: {adamw: {lr: 0.3, eps: 0.3}}\ngrad_clip_norm: 5",
        child="inherits: [parts/first.yaml, second.yaml]\n"
        "optimizer: {inherits: deep.yaml, adamw: {lr: 0.4}}\ngrad_clip_norm: {inherits: deep.yaml}",
    )
    recipe = resolved("child.yaml")
    adamw = recipe["optimizer"]["adamw"]
    assert (adamw["lr"], adamw["eps"], adamw["weight_decay"]) == (0.4, 0.3, 0.2)
    assert (recipe["seed"], recipe["grad_accum"], recipe["grad_clip_norm"]) == (3, 2, 5)
    assert recipe["datadir"] == str(Path("parts/data").resolve())


@pytest.mark.parametrize(
    ("parent", "child", "names"),
    [
        ("{constant: {}, linear_decay: {}}", "{cosine_decay: {}}", ["cosine_decay", "constant", "linear_decay"]),
        ("{constant: {}}", "[{cosine_decay: {}}]", ["cosine_decay", "constant"]),
        ("[{constant: {}}]", "{cosine_decay: {}}", ["cosine_decay"]),
        ("[{constant: {}}]", "[{cosine_decay: {}}]", ["cosine_decay"]),
        ("{constant: {}, linear_decay: {}}", "{constant: None}", ["linear_decay"]),
        ("{constant: {}}", "[]", []),
    ],
)
def test_an_heirs_list_of_choices_meets_its_parents(parent, child, names):
    write_files(parent=f"schedulers: {parent}", child=f"inherits: parent.yaml\nschedulers: {child}")
    Path("small.yaml").write_text(SMALL.replace("  - cosine_decay", "# "))
    assert list(resolved("small.yaml", "child.yaml")["schedulers"]) == names


def test_an_heir_can_switch_a_choice_and_null_a_value():
    write_files(child="inherits: small.yaml\noptimizer: {sgd: {lr: 1}}\nseed: null\nval_dataset: null")
    recipe = resolved("child.yaml")
    assert (list(recipe["optimizer"]), recipe["seed"], recipe["val_dataset"]) == (["sgd"], None, None)


def test_a_flag_picks_one_of_two_written_choices():
    Path("small.yaml").write_text(SMALL.replace("  adamw:", "  sgd: {lr: 2}\n  adamw:"))
    assert resolved("small.yaml", "--optimizer", "sgd")["optimizer"]["sgd"]["lr"] == 2


def test_a_cycle_cites_every_place_in_it():
    write_files(a="seed: 1\ninherits: b.yaml", b="inherits: a.yaml")
    [line] = problems("a.yaml")
    assert "a.yaml:2 -> b.yaml:1 -> a.yaml" in line


def test_editing_an_alias_leaves_its_anchor_alone():
    write_files(
        top="train_dataset: &data {digits: &keys {shuffle: true}}\nval_dataset: {digits: {<<: *keys, download: no}}"
    )
    recipe = resolved("small.yaml", "top.yaml", "train_dataset.shuffle=false")
    assert recipe["train_dataset"]["digits"]["download"] is True
    assert recipe["val_dataset"]["digits"]["shuffle"] is True


ACCENTED = SMALL.replace("run_name: a", "run_name: café")


@pytest.mark.parametrize(
    "data",
    [
        ACCENTED.encode("utf-8-sig"),
        ACCENTED.encode("utf-16"),
        ("\ufeff" + ACCENTED).encode("utf-16-be"),
        ACCENTED.encode("utf-32"),
        ACCENTED.encode("cp1252"),
        ACCENTED.replace("\n", "\r\n").encode(),
        ACCENTED.replace("\n", "\r").encode(),
        f"---\n{ACCENTED}...\n".encode(),
        json.dumps(yaml.safe_load(ACCENTED), indent="\t").encode(),
    ],
    ids=range(9),
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    Path("mes données.yaml").write_bytes(data)
    assert resolved("~/mes données.yaml", env={"HOME": os.getcwd()}) == resolved("small.yaml", "run_name=café")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALL.replace("  mlp", "\tmlp"), "bad.yaml:2: this line is indented with a tab"),
        (SMALL.replace("  mlp", "\xa0\xa0mlp"), "bad.yaml:2: this line has a no-break space"),
        (SMALL + "save_folder: {run_name}/x\n", "in quotes"),
        (SMALL + "---\nseed: 2\n", "a second YAML document"),
        (SMALL.replace("{lr: 0.01}", "\n  lr: 0.01"), "indented once more"),
        (SMALL + "datadir: !include x\n", "the tag !include is not supported"),
        (f"```yaml\n{SMALL}```\n", "bad.yaml:1: this line is a Markdown fence"),
        ("- a\n- b\n", "a recipe is a mapping"),
        ("# " + "x" * 2**20, "at most 1 MiB"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_gets_one_message_with_the_cause(text, message):
    write_files(bad=text)
    [line] = problems("bad.yaml")
    assert message in line


def test_json_escapes_read_as_their_characters():
    name = "😀 \\ud83d\\ude00 é"
    Path("top.json").write_text(json.dumps({"run_name": name}))
    assert resolved("small.yaml", "top.json")["run_name"] == name


def test_composers_flags_dump_a_recipe_and_write_a_template():
    assert trainctl("-f", "small.yaml", "--dump").out == trainctl("check", "small.yaml").out
    trainctl("fit", "-f", "small.yaml", "--dump", "dump.yaml", "--lr", "0.5")
    assert resolved("dump.yaml")["optimizer"]["adamw"]["lr"] == 0.5
    assert "exists already" in trainctl("fit", "small.yaml", "--dump=dump.yaml", code=2).err

    trainctl("fit", "--save_template", "template.yaml")
    assert yaml.safe_load(Path("template.yaml").read_text()) == yaml.safe_load(trainctl("fit", "-s", "-c").out)
    filled = resolved("template.yaml", "model=mlp", "train_dataset=digits", "train_batch_size=8", "max_duration=1ep")
    assert filled["model"]["mlp"]["hidden"] == [256, 128]


@needs_compat
@pytest.mark.parametrize("name", ["classify_mnist_cpu", "resnet9_cifar10", "resnet56_cifar10_synthetic"])
def test_composers_recipes_keep_their_values(name):
    written = yaml.safe_load((COMPAT / f"{name}.yaml").read_text())
    recipe = resolved(COMPAT / f"{name}.yaml")
    for key in ("optimizer", "model", "train_dataset", "val_dataset"):
        [(choice, fields)] = written[key].items()
        assert fields.items() <= recipe[key][choice].items()
