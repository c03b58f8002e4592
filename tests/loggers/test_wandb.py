"""The logger `wandb`, as that package's own reader sees its file. Nothing here starts a client or reaches a server."""

import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from logged_runs import ACCURACY, fall_back_to_step_12
from support import LATEST, fit, records, trainctl
from viewers import VIEWERS, needs_viewers

READER = """
import json, sys
from google.protobuf.json_format import MessageToDict
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore

store = DataStore()
store.open_for_scan(sys.argv[1])
found = [Record.FromString(data) for data in iter(store.scan_data, None)]
print(json.dumps([MessageToDict(record, preserving_proto_field_name=True) for record in found]))
"""


def values_of(items):
    return {item["key"]: json.loads(item["value_json"]) for item in items}


class OfflineRun:
    def __init__(self, folder):
        [self.file] = Path(folder).glob("offline-run-*/run-*.wandb")
        quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(Path.cwd())}
        self.records = json.loads(subprocess.check_output([VIEWERS / "python", "-c", READER, self.file], env=quiet))
        [self.run] = self.of_kind("run")
        self.config = values_of(self.run["config"]["update"])
        self.rows = [values_of(row["item"]) for row in self.of_kind("history")]

    def of_kind(self, kind):
        return [record[kind] for record in self.records if kind in record]


def rows_by_step(run):
    rows = {}
    for record in records(run):
        step = record.pop("batch")
        rows.setdefault(step, {"_step": step}).update(record)
    return list(rows.values())


@needs_viewers
def test_the_reader_finds_the_config_and_each_step_once_across_a_resume():
    logger = "loggers={wandb: {project: p, tags: 'x, y', config: {team: é}, extra_init_params: {notes: n}}}"
    fall_back_to_step_12(logger)
    [first] = Path("a/wandb").glob("*/*.wandb")
    Path(f"{first}.synced").touch()
    err = fit(logger, "--resume", "lr=0.02", "max_duration=60ep", env={"WANDB_ENTITY": "e"}).err

    found = OfflineRun("a/wandb")
    assert found.file == first
    assert found.file.stat().st_size > 32768  # So a record goes over the end of a block.
    assert f"wandb sync {first.parent}" in err
    assert not Path(f"{first}.synced").exists()
    assert found.rows == rows_by_step("a")
    assert [int(row["step"]["num"]) for row in found.of_kind("history")] == list(range(1, 601))

    names = {key: found.run[key] for key in ("display_name", "project", "entity", "tags", "notes")}
    assert names == {"display_name": "a", "project": "p", "entity": "e", "tags": ["x", "y"], "notes": "n"}
    assert first.name == f"run-{found.run['run_id']}.wandb"
    assert found.config["optimizer"] == yaml.safe_load(Path("a/recipe.yaml").read_text())["optimizer"]
    assert (found.config["optimizer"]["adamw"]["lr"], found.config["team"]) == (0.02, "é")
    assert values_of(found.of_kind("summary")[0]["update"])[ACCURACY] == found.rows[-1][ACCURACY]
    assert found.of_kind("exit") == [{}]


@needs_viewers
def test_a_long_flat_config_and_a_failure_reach_the_file():
    logger = f"loggers={{wandb: {{flatten_config: true, config: {{long: {'x' * 40_000}}}}}}}"
    fit(logger, "optimizer={sgd: {lr: 1e30}}", code=4)
    found = OfflineRun("a/wandb")
    assert (found.config["optimizer.sgd.lr"], found.config["long"]) == (1e30, "x" * 40_000)
    assert math.isfinite(found.rows[0]["loss/train"])
    assert found.of_kind("exit") == [{"exit_code": 1}]


@needs_viewers
def test_ranks_write_one_run_and_eval_another():
    fit("loggers={wandb: {log_interval: 4}}", "-n", 2)
    assert [row["_step"] for row in OfflineRun("a/wandb").rows] == [4, 8, 10, 12, 16, 20, 24, 28, 30]
    result = trainctl("eval", LATEST, "loggers={wandb: {log_dir: scores}}").result
    assert OfflineRun("scores").rows == [{"_step": 30, "epoch": 3} | result["metrics"]]


@pytest.mark.parametrize("key", ["rank_zero_only: false", "extra_init_params: {mode: online}"])
def test_what_an_offline_run_cannot_do_is_refused(key):
    assert re.search(f"wandb.{key.split(':')[0]}: ", fit(f"loggers={{wandb: {{{key}}}}}", code=2).err)
