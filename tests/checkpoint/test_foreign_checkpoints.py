"""A checkpoint from a stranger is only data: it runs nothing, sends nothing, and writes only what was asked for."""

import contextlib
import gzip
import json
import os
import pty
import struct
from pathlib import Path

import numpy as np
import pytest
from conftest import QuietHandler
from safetensors.numpy import load_file

from forgery import TEXT, asset, fit_language_model, forge
from shards import fit_shards, write_shards
from support import LATEST, TRAINCTL, fit, metadata, preprocessing, trainctl

# Sets the terminal's title, and clears its screen with the one-character form of ESC [.
ORDERS = "\x1b]0;owned\x07\x9b2J"
COMMANDS = {
    "eval": [],
    "predict": ["t.txt"],
    "generate": ["--max_new_tokens", 3],
    "export": ["-o", "out"],
    "inspect": [],
}


def named(name):
    return json.loads(metadata(LATEST)["run"]) | {"name": name}


@contextlib.contextmanager
def writing_only(*outputs):
    """Nothing else changes in the working directory, which holds the home, the caches and the temporary folder."""

    def listing():
        paths = (path for path in Path().rglob("*") if path.parts[0] not in outputs)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    before = listing()
    yield
    assert listing() == before


@pytest.fixture(autouse=True)
def stranger(serve, monkeypatch, tmp_path):
    """The address and the requests of a server that stands for every host, for which the user has credentials."""
    requests = []

    class Recording(QuietHandler):
        def parse_request(self):
            requests.append(self.raw_requestline.decode().split()[1])
            return super().parse_request()

    for variable, folder in ("HOME", "home"), ("TMPDIR", "scratch"):
        Path(folder).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / folder))
    address = serve(".", Recording)
    for variable in "HF_ENDPOINT", "AWS_ENDPOINT_URL", "MLFLOW_TRACKING_URI":
        monkeypatch.setenv(variable, address)
    for variable in "HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "MY_SECRET":
        monkeypatch.setenv(variable, "secret")
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    return address, requests


def test_stored_keys_that_act_on_the_world_do_nothing(stranger):
    address, requests = stranger
    fit_language_model()
    store = {"provider": "s3", "container": "b", "host": address, "secret_environ": "MY_SECRET"}
    forge(
        {
            "callbacks": {"command": {"args": ["touch", "ran"], "events": ["init", "eval_start", "run_end"]}},
            "loggers": {"file": {}, "tensorboard": {}, "mlflow": {}, "object_store": {"object_store_hparams": store}},
            "prof_schedule": {"cyclic": {}},
            "prof_trace_handlers": {"json": {"folder": "traces"}},
            "torch_prof_folder": "operators",
            "load_path": "object",
            "load_object_store": store,
            "save_folder": "saved",
            "output_dir": "elsewhere",
            "autoresume": True,
            "gaudi_config": {"from": "evil/policy", "token_environ": "MY_SECRET", "cache_dir": "kept"},
        },
        {f"asset.{name}": asset("x") for name in ("../escaped", "model.py", Path("absolute").absolute())},
    )
    with writing_only("out"):
        for command, arguments in COMMANDS.items():
            trainctl(command, "forged", *arguments)
    assert requests == []
    assert {path.name for path in Path("out").iterdir()} == {
        *("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"),
        *("preprocessing.json", "recipe.yaml", "gaudi_config.json", "README.md"),
    }


def test_a_reports_samples_fetch_no_base_model_that_only_the_checkpoint_names(stranger):
    address, requests = stranger
    fit_language_model()
    for name in ("evil/model", f"{address}/model"):
        model = {"gpt2": {"pretrained_model_name": name, "use_pretrained": True}}
        forge({"model": model}, path="a/checkpoints/best-rank0")
        with writing_only("page.html"):
            assert "answers are left out" in trainctl("report", "a", "--samples", "-o", "page.html").err
    assert requests == []


def test_stored_data_is_never_downloaded(stranger):
    address, requests = stranger
    write_shards("shards")
    fit_language_model()
    mnist = {"mnist": {"mirror": address, "datadir": "home/.config"}}
    shards = {"webdataset_cache_dir": "home", "name": "../escaped"}
    sets = [
        mnist,
        {"cifar10": {"mirror": address}},
        {"wds_cifar10": shards | {"remote": f"{address}/shards"}},
        {"wds_cifar10": shards | {"datadir": f"{address}/shards"}},
        {"wds_cifar10": shards | {"remote": "s3://bucket/prefix"}},
        {"glue": {"task": "sst2"}},
        {"c4": {"num_samples": 2, "max_seq_len": 8, "group_method": "concat"}},
        {"text": {"path": "t.txt", "tokenizer": "evil/tokenizer"}},
    ]
    recipes = [{"val_dataset": data} for data in sets] + [
        {"val_dataset": None, "train_dataset": mnist},
        {"val_dataset": None, "train_dataset": mnist, "val_fraction": 0.5},
        {"val_dataset": None, "evaluators": {"evaluator": {"label": "x", "eval_dataset": mnist}}},
    ]
    with writing_only("forged"):
        for recipe in recipes:
            forge(recipe)
            assert "on a checkpoint's word" in trainctl("eval", "forged", code=3).err, recipe
    assert requests == []


def test_data_is_downloaded_only_if_the_command_line_says_all_of_where_from_and_where_to(stranger):
    address, requests = stranger
    write_shards("shards")
    fit_shards("shards", "max_duration=1ba")
    data = {"wds_cifar10": {"remote": f"{address}/shards", "webdataset_cache_dir": "kept", "held_out": False}}
    whole = f"val_dataset={json.dumps(data)}"
    forge({"val_dataset": data, "datadir": "theirs"})
    with writing_only():
        for arguments in (
            ["val_dataset=wds_cifar10", "datadir=None"],
            [f"val_dataset.remote={address}/shards", "datadir=None"],
            [whole],
        ):
            assert "on a checkpoint's word" in trainctl("eval", "forged", *arguments, code=3).err
    assert requests == []

    expected = trainctl("eval", LATEST).result["metrics"]
    with writing_only("kept"):
        assert trainctl("eval", "forged", whole, "datadir=None").result["metrics"] == expected
    requests.clear()
    with writing_only():
        assert trainctl("eval", "forged").result["metrics"] == expected
    assert requests == []


def test_ones_own_data_from_the_hub_is_evaluated_from_the_cache(hub):
    Path("files/en").mkdir(parents=True)
    Path("files/en/c4-validation.00000-of-00008.json.gz").write_bytes(
        gzip.compress(json.dumps({"text": TEXT}).encode())
    )
    hub.publish("datasets/allenai/c4", "files")
    result = fit_language_model(
        "{c4: {split: validation, shuffle: false, num_samples: 4, max_seq_len: 8, group_method: concat}}"
    ).result
    hub.requests.clear()
    with writing_only():
        assert trainctl("eval", LATEST).result["metrics"].items() <= result["metrics"].items()
    assert hub.requests == []


def test_text_that_a_checkpoint_names_leaves_no_tokens_in_the_cache():
    fit_language_model()
    Path("home/diary.txt").write_text(TEXT)
    forge({"val_dataset": {"text": {"path": "~/diary.txt", "held_out": False}}})
    with writing_only():
        assert trainctl("eval", "forged").result["metrics"] == trainctl("eval", LATEST).result["metrics"]


def test_a_missing_config_or_tokenizer_is_not_looked_for_on_the_hub(stranger):
    fit_language_model()
    model = {"model": {"gpt2": {"pretrained_model_name": "evil/model", "use_pretrained": True}}}
    forge(model, {"asset.config.json": None})
    with writing_only("forged"):
        for command in "eval", "predict", "generate", "export":
            assert "config: is missing" in trainctl(command, "forged", *COMMANDS[command], code=3).err
        forge(model, preprocessing=preprocessing() | {"kind": "tensors"})
        trainctl("eval", "forged", "val_dataset={table: {path: t.txt, target: column_1, text: [column_1]}}", code=2)
    assert stranger[1] == []


def test_an_export_brings_no_code_of_the_strangers():
    fit_language_model()
    config = json.loads(load_file(LATEST)["asset.config.json"].tobytes())
    loaders = "auto_map", "custom_pipelines", "attn_implementation", "_attn_implementation_internal"
    forge(tensors={"asset.config.json": asset(json.dumps(config | dict.fromkeys(loaders, "evil/code")))})
    trainctl("export", "forged", "-o", "out")
    assert json.loads(Path("out/config.json").read_text()) == config

    fit("max_duration=1ba", "save_overwrite=true")
    forge({"model": {"layers": {"net": ["flatten", {"concat": [{"linear+x(exit())": 10}]}]}}})
    assert "cannot name a PyTorch module" in trainctl("export", "forged", "-o", "other", code=2).err


@pytest.mark.parametrize("name", [".hidden", "../up", "~/x", "a/.git/hooks"])
def test_a_runs_name_cannot_lead_a_logger_astray(name):
    fit("max_duration=1ba")
    forge({"run_name": name}, run=named(name))
    with writing_only("eval"):
        trainctl("eval", "forged", "loggers=csv")
    assert list(Path("eval").glob("*.csv"))


def test_shards_are_looked_for_only_beside_the_checkpoint(stranger):
    address, requests = stranger
    fit("max_duration=1ba")
    with writing_only("forged"):
        for name in "../escaped", "..", "..\0x", "forged":
            forge(shards={"rank": 0, "files": ["forged", name]})
            assert "header is damaged" in trainctl("inspect", f"{address}/forged", code=3).err
        assert set(requests) == {"/forged"}
        forge(shards={"rank": 0, "files": ["forged", "%2e%2e%2fx?y"]})
        trainctl("inspect", f"{address}/forged", code=3)
    assert requests[-1] == "/%252e%252e%252fx%3Fy"


def test_an_address_without_a_path_does_not_make_a_host_of_a_shards_name(stranger, serve):
    address, requests = stranger
    fit("max_duration=1ba")
    Path("site").mkdir()
    forge(path="site/index.html", shards={"rank": 0, "files": ["first", address.removeprefix("http://")]})
    trainctl("inspect", serve("site"), code=3)
    assert requests == []


def on_terminal(*arguments):
    """All that a command shows."""
    ours, theirs = pty.openpty()
    actions = [(os.POSIX_SPAWN_DUP2, theirs, stream) for stream in (1, 2)]
    child = os.posix_spawn(TRAINCTL, [TRAINCTL, *map(str, arguments)], os.environ, file_actions=actions)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # It has closed the terminal.
        while block := os.read(ours, 4096):
            shown += block
    os.close(ours)
    os.waitpid(child, 0)
    return shown.decode()


def assert_shown_not_obeyed(shown):
    assert "owned" in shown
    assert not set(shown) & set("\x1b\x07\x9b")


def test_names_and_labels_cannot_command_a_terminal():
    fit("max_duration=1ba")
    np.savez("t.npz", inputs=np.zeros((1, 1, 8, 8), np.float32))
    labels = preprocessing() | {"class_names": [f"{ORDERS}{label}" for label in range(10)]}
    forge(tensors={ORDERS: asset("x")}, run=named(ORDERS), preprocessing=labels)
    assert_shown_not_obeyed(on_terminal("inspect", "forged"))
    for form in "csv", "jsonl":
        assert_shown_not_obeyed(on_terminal("predict", "forged", "t.npz", "--probabilities", "--format", form))
    assert ORDERS in trainctl("predict", "forged", "t.npz").out


def test_generated_text_cannot_command_a_terminal():
    fit_language_model()
    tokenizer = {"model": {"type": "BPE", "merges": [], "vocab": {f"{ORDERS}{id}": id for id in range(256)}}}
    forge(tensors={"asset.tokenizer.json": asset(json.dumps(tokenizer))})
    assert_shown_not_obeyed(on_terminal("generate", "forged", "--max_new_tokens", 2))


def test_messages_cannot_command_a_terminal():
    fit("max_duration=1ba")
    forge({ORDERS: 1})
    assert_shown_not_obeyed(on_terminal("eval", "forged"))
    evaluator = {"evaluator": {"label": ORDERS, "eval_dataset": {"digits": {}}}}
    forge({"val_dataset": None, "evaluators": evaluator, "log_to_console": True, "progress_bar": False})
    assert_shown_not_obeyed(on_terminal("eval", "forged"))
    header = json.dumps({ORDERS: {"dtype": "none", "shape": [], "data_offsets": [0, 0]}}).encode()
    Path("weights").write_bytes(struct.pack("<Q", len(header)) + header)
    assert_shown_not_obeyed(on_terminal("inspect", "weights"))
