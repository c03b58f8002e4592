"""The loggers that write files: file, csv, in_memory and tensorboard."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from logged_runs import ACCURACY, fall_back_to_step_12
from s3_server import KEY, SECRET
from support import LATEST, column, fit, records, trainctl, wait_until
from viewers import needs_viewers, tensorboard


def lines_of(path="a/logs-rank0.txt", start=""):
    return [line for line in Path(path).read_text().splitlines() if line.startswith(start)]


def test_the_file_logger_writes_composers_lines_and_what_was_printed():
    ran = fit("loggers=file", "algorithms=label_smoothing")
    last = records("a", ACCURACY)[-1]
    assert lines_of(start="[FIT]") == ['[FIT][batch=0]: { "trainer/algorithms": ["label_smoothing"], }']
    assert lines_of(start="[EPOCH]")[-2:] == [
        '[EPOCH][batch=30]: { "epoch": 3, }',
        f'[EPOCH][batch=30]: {{ "{ACCURACY}": {last[ACCURACY]:.4f}, '
        f'"metrics/eval/CrossEntropy": {last["metrics/eval/CrossEntropy"]:.4f}, "metrics/eval/samples": 355, }}',
    ]
    assert not lines_of(start="[BATCH]")
    assert lines_of(start="[stderr]") == [f"[stderr]: {line}" for line in ran.err.splitlines()]
    assert lines_of(start="[stdout]") == [f"[stdout]: {ran.out.strip()}"]


@pytest.mark.parametrize("buffer_size", [1, -1, 10**6])
def test_the_file_logger_thins_only_its_own_level_and_appends_on_a_resume(buffer_size):
    settings = {"log_level": "batch", "log_interval": 4, "capture_stdout": False, "capture_stderr": False}
    logger = "loggers=" + json.dumps({"file": settings | {"buffer_size": buffer_size}})
    fit(logger, "--pause-at=15ba", code=75)
    fit(logger, "--resume")
    steps = [
        re.search(r'global_step": (\d+), "trainer/batch_idx": (\d+)', line).groups()
        for line in lines_of(start="[BATCH]")
    ]
    assert steps == [(str(step), str(step % 10)) for step in range(3, 30, 4)]
    assert len(lines_of(start="[EPOCH]")) == 6
    assert not lines_of(start="[std")


def test_each_rank_has_a_log_file_only_if_the_name_has_its_rank():
    fit("-n", 2, "loggers={file: {log_level: batch}, file+one: {filename: one.txt, log_level: batch}}")
    assert len(lines_of("one.txt", "[BATCH]")) == 30
    assert lines_of("a/logs-rank1.txt", "[BATCH]") == lines_of("one.txt", "[BATCH]") == lines_of(start="[BATCH]")


def test_a_run_that_cannot_start_leaves_no_log():
    fit("loggers={file: {}, csv: {}, tensorboard: {}}", "train_dataset={table: {path: gone.csv, target: y}}", code=3)
    assert not Path("a").exists()


def test_the_log_of_a_failed_run_ends_with_its_error():
    ran = fit("loggers=file", "optimizer={sgd: {lr: 1e30}}", code=4)
    assert lines_of()[-1] == f"[stdout]: {ran.out.strip()}"


def test_the_log_and_the_traces_are_uploaded(bucket, monkeypatch):
    monkeypatch.setenv("STORE_KEY", KEY)
    monkeypatch.setenv("STORE_SECRET", SECRET)
    loggers = bucket.logger()[:-1] + ", file: {artifact_name: 'logs/{run_name}.txt'}}"
    fit(loggers, "max_duration=1ep", "--profile", "torch_prof_record_shapes=true")
    assert bucket.read("logs/a.txt") == Path("a/logs-rank0.txt").read_bytes()
    assert bucket.read("a/traces/merged_trace.json") == Path("a/traces/node0.json").read_bytes()
    assert {"a/traces/ep0-ba5-rank0.json", "a/torch_traces/rank0.5.pt.trace.json"} <= set(bucket.names())


def table(path="a/metrics.csv"):
    with open(path, newline="") as file:
        return [
            {key: float(cell) for key, cell in row.items() if cell != ""} for row in csv.DictReader(file, strict=True)
        ]


def test_the_table_has_each_record_once_across_a_kill():
    fall_back_to_step_12("loggers=csv")
    fit("loggers=csv", "--resume")
    assert column("a", "batch").count(15) == 1
    assert table() == records("a")


def test_the_table_can_be_thinned_and_added_to_a_finished_run():
    fit()
    fit("--resume", "loggers={csv: {log_interval: 7}}")
    assert table() == [record for record in records("a") if record["batch"] % 7 == 0 or ACCURACY in record]


def test_the_table_replaces_no_other_file():
    Path("data.csv").write_text("precious")
    assert "loggers.csv.filename: data.csv exists already" in fit("loggers={csv: {filename: data.csv}}", code=2).err
    assert "must end with .csv" in fit("loggers={csv: {filename: a/metrics.jsonl}}", code=2).err
    assert Path("data.csv").read_text() == "precious"


def test_records_in_memory_come_out_on_the_result_line():
    assert fit("loggers=in_memory").result["records"] == records("a")
    assert "records" not in json.loads(Path("a/result.json").read_text())
    assert fit("loggers={in_memory: {log_level: epoch}}", "run_name=b").result["records"] == records("b", ACCURACY)


def test_eval_runs_only_the_loggers_that_it_is_given():
    fit("loggers=csv")
    before = {path: path.read_bytes() for path in Path("a").glob("*.*")}
    result = trainctl("eval", LATEST, "loggers={csv: {filename: scores.csv}, in_memory: {}}").result
    assert table("scores.csv") == result["records"] == [{"epoch": 3, "batch": 30} | result["metrics"]]
    assert "exists already" in trainctl("eval", LATEST, "loggers=csv", code=2).err
    assert {path: path.read_bytes() for path in Path("a").glob("*.*")} == before


def test_a_logger_that_uploads_nothing_does_not_make_a_run_resumable():
    assert "nothing to resume from" in fit("loggers=csv", "save_num_checkpoints_to_keep=0", "--resume", code=2).err


def as_scalars(run, key):
    return [(record["batch"], float(np.float32(record[key]))) for record in records(run, key)]


def shows(rendezvous, key, run="a"):
    def is_equal():
        return [
            (step, float(np.float32(value))) for step, value in rendezvous.scalars(key, f"{run}/tensorboard")
        ] == as_scalars(run, key)

    return is_equal


@needs_viewers
@pytest.mark.parametrize("load_fast", [True, False])
def test_tensorboard_shows_each_step_once_while_it_watches_a_resume(load_fast):
    fall_back_to_step_12("loggers=tensorboard")
    with tensorboard(".", load_fast) as rendezvous:
        wait_until(shows(rendezvous, "loss/train"))
        fit("loggers=tensorboard", "--resume", "lr=0.02")  # So the steps that are taken again differ.
        for key in ("loss/train", "lr"):
            wait_until(shows(rendezvous, key))
        assert len(rendezvous.scalars("loss/train", "a/tensorboard")) == 30
        assert "lr: 0.02" in rendezvous.texts("recipe", "a/tensorboard")[-1]
    with tensorboard(".", load_fast) as rendezvous:
        wait_until(shows(rendezvous, ACCURACY))  # Without the evaluation at step 17, which was undone.


@needs_viewers
def test_tensorboard_gets_the_steps_that_its_files_lack_and_none_of_a_replaced_run():
    for name in "abc":
        fit("loggers=tensorboard", "--pause-at=25ba", f"run_name={name}", code=75)
    [torn] = Path("a/tensorboard").iterdir()
    torn.write_bytes(torn.read_bytes()[:-777])
    shutil.rmtree("b/tensorboard")
    for name in "ab":
        fit("loggers=tensorboard", "--resume", f"run_name={name}")
    fit("loggers=tensorboard", "save_overwrite=true", "run_name=c", "max_duration=5ba", "seed=2")
    assert len(list(Path("c/tensorboard").iterdir())) == 1
    with tensorboard(".", True) as rendezvous:
        for name in "abc":
            wait_until(shows(rendezvous, "loss/train", name))


def test_runs_that_share_a_log_dir_leave_each_others_events_alone():
    fit("loggers={tensorboard: {log_dir: all}}")
    [first] = Path("all").iterdir()
    events = first.read_bytes()
    fit("loggers={tensorboard: {log_dir: all}}", "run_name=b")
    trainctl("eval", LATEST, "loggers={tensorboard: {log_dir: all}}")
    assert first.read_bytes() == events
    assert len(list(Path("all").iterdir())) == 3


def test_a_logger_that_fails_is_turned_off_and_the_run_is_saved():
    remover = "command: {args: [rm, -f, a/metrics.csv], events: [epoch_start]}"
    ran = fit("loggers=csv", f"callbacks={{{remover}}}")
    assert ran.err.count("loggers.csv is turned off") == 1
    assert (ran.result["batch"], ran.result["checkpoint"]) == (30, "a/checkpoints/ep3-ba30-rank0")


def test_a_resume_replaces_only_files_that_its_run_has_written():
    Path("mine.csv").write_text("precious")
    assert "exists already" in fit("loggers={csv: {filename: mine.csv}}", "--resume", code=2).err
    assert Path("mine.csv").read_text() == "precious"

    outside = "loggers={csv: {filename: ../all.csv}, tensorboard: {log_dir: ../rendezvous}}"
    fit(outside, "output_dir=first", "--resume", "--pause-at=1ep", code=75)
    fit(outside, "output_dir=first", "--resume")
    assert table("all.csv") == records("first/a")
    assert "exists already" in fit(outside, "output_dir=second", "--resume", code=2).err
    other = "loggers={tensorboard: {log_dir: ../rendezvous}}", "output_dir=second", "--resume"
    assert "has the events of another run called a" in fit(*other, code=2).err


def test_the_text_log_cannot_be_one_of_the_runs_own_files():
    assert "end it with .txt" in fit("loggers={file: {filename: a/metrics.jsonl}}", code=2).err
