"""Changing any top-level key changes something that a user can see, other than the stored recipe."""

import contextlib
import json
import os
import pty
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import QuietHandler
from safetensors.numpy import load_file, save_file

from ranks import ZERO_1, free_port
from support import BUILD, TRAINCTL, fit, records, tensors, trainctl
from tables import changed as changed_rows
from tables import make_rows, table, write_table


@dataclass
class Outcome:
    """What a run has left in its own folder. Each method is one way to look at it, and leaves times out."""

    folder: Path
    code: int
    out: str
    screen: str

    def exit_code(self):
        return self.code

    def metrics(self):
        return records(self.folder / "a")

    def files(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*"))

    def checkpoint(self):
        return tensors(self.folder / "a/checkpoints/latest-rank0")

    def lines_printed(self):
        return self.out.count("\n"), self.screen.count("\n")

    def has_bar(self):
        return "%" in self.screen

    def threads(self):
        return (self.folder / "probe").read_text().splitlines()[0]

    def reads_often(self):
        return int(re.search(r"syscr: (\d+)", (self.folder / "probe").read_text())[1]) > 3000

    def has_cublas_setting(self):
        return "CUBLAS_WORKSPACE_CONFIG" in (self.folder / "probe").read_text()

    def has_used_gpu(self):
        return any(path.stat().st_size for path in self.folder.glob("gpu_operators"))

    def has_used_tf32(self):
        return "TF32" in (self.folder / "gpu_operators").read_text()

    def events(self):
        trace = json.loads((self.folder / "a/traces/node0.json").read_text())
        return trace if isinstance(trace, list) else trace["traceEvents"]

    def traced_batches(self):
        return [event["args"] for event in self.events() if (event["name"], event["ph"]) == ("event/batch", "B")]

    def counters(self):
        return Counter(event["name"] for event in self.events() if event["ph"] == "C")

    def counter_names(self):
        return set(self.counters())

    def samples_often(self):
        return self.counters()["cpu"] > 10

    def operator_details(self):
        [path] = self.folder.glob("a/torch_traces/*")
        text = path.read_text()
        return [word for word in ("Input Dims", "[memory]", "layer/", "flops") if word in text]


def outcome(folder, arguments, env):
    """Its stderr is a terminal."""
    folder.mkdir()
    screen, terminal = pty.openpty()
    command = [TRAINCTL, "fit", "../small.yaml", "max_duration=12ba", *arguments]
    options = {"cwd": folder, "env": os.environ | {"TERM": "xterm"} | env, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, **options) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(screen, 65536):
                shown += piece
        out = process.stdout.read()
    os.close(screen)
    return Outcome(folder, process.returncode, out, shown.decode())


PROBE = "callbacks={command: {args: [sh, ../probe.sh], events: [epoch_end]}}"
STORE = "{provider: local, container: %s}"
EARLIER_STORE = f"load_object_store={STORE % '../earlier'}"
UPLOADING = f"loggers={{object_store: {{object_store_hparams: {STORE % 'store'}}}}}"
TRACED = "prof_schedule={cyclic: {active: 2, repeat: 1}}", "prof_trace_handlers=json", "max_duration=8ba"
OPERATORS = *TRACED, "torch_prof_profile_memory=true"
EARLIER = "load_path=../earlier/checkpoints/latest-rank0"
TABLE = f"train_dataset={table(path='../t.csv')}", "val_dataset=None", "train_batch_size=8"
WAITING = "callbacks={command: {args: [sleep, '0.1'], events: [batch_end]}}"

# A setting, and for each way to look at a run in it, the changes that must show there.
SETTINGS = {
    "frozen": (("freeze=fc1",), {Outcome.metrics: ["frozen_dtype=nf4"]}),
    "plain": (
        (),
        {
            Outcome.metrics: [
                "model={mlp: {hidden: [8]}}",
                "train_dataset={digits: {shuffle: false}}",
                "train_batch_size=100",
                "max_duration=13ba",
                "optimizer={sgd: {lr: 0.1}}",
                "freeze=fc1",
                "lora={rank: 2, on_random_weights: true}",
                "param_groups=[{params: fc1, lr: 0.1}]",
                "schedulers=constant",
                "algorithms=label_smoothing",
                "scale_schedule_ratio=0.5",
                "step_schedulers_every_batch=false",
                "grad_accum=2",
                "grad_clip_norm=0.001",
                "seed=2",
                "train_subset_num_batches=3",
                "val_dataset={digits: {is_train: true}}",
                "eval_subset_num_batches=1",
                "validate_every_n_epochs=0",
                "validate_every_n_batches=3",
                "compute_training_metrics=true",
                "precision=bf16",
                "gaudi_config={use_torch_autocast: true}",
                "callbacks=lr_monitor",
                EARLIER,
            ],
            Outcome.files: [
                "run_name=b",
                "output_dir=elsewhere",
                "loggers=csv",
                "save_folder=kept",
                "save_filename=step{batch}",
                "save_latest_filename=newest",
                "save_num_checkpoints_to_keep=1",
            ],
            Outcome.checkpoint: ["save_weights_only=true"],
        },
    ),
    "unevaluated": (
        ("val_dataset=None",),
        {Outcome.metrics: ["val_fraction=0.2", "evaluators=[{evaluator: {label: b, eval_dataset: digits}}]"]},
    ),
    "a table": (
        (*TABLE, "val_fraction=0.3"),
        {Outcome.metrics: ["val_group=town", "val_time=day", "positive_class=other", "objective=multi_label"]},
    ),
    "folds": ((*TABLE, "val_folds=3", "val_fold=1"), {Outcome.metrics: ["val_folds=4", "val_fold=2"]}),
    "loading on other data": (
        (EARLIER, "train_dataset={digits: {is_train: false}}", "val_dataset=None"),
        {Outcome.metrics: ["accept_changed_data=true"]},
    ),
    "a long epoch": (
        (WAITING, "max_duration=9ba", "hidden=1"), {Outcome.files: ["save_max_gap=0.01s"]}
    ),
    "one evaluation batch": (("eval_subset_num_batches=1",), {Outcome.metrics: ["eval_batch_size=10"]}),
    "all checkpoints kept": (
        ("save_num_checkpoints_to_keep=-1", "save_best_metric=Accuracy"),
        {Outcome.files: ["save_interval=5ba", "save_best_filename=top"]},
    ),
    "the best as the latest": (
        ("save_best_metric=Accuracy", "save_best_filename=latest-rank0", "save_latest_filename=newest"),
        {Outcome.checkpoint: ["save_best_mode=min"]},
    ),
    "the highest as the latest": (
        ("save_best_metric=Accuracy", "save_best_mode=max", "save_best_filename=latest-rank0",
         "save_latest_filename=None", "validate_every_n_batches=1"),
        {Outcome.checkpoint: ["save_best_metric=CrossEntropy"]},
    ),
    "printing": (
        ("progress_bar=false",),
        {
            Outcome.lines_printed: [
                "log_to_console=false",
                "console_log_level=batch",
                "console_stream=stdout",
                "python_log_level=ERROR",
            ]
        },
    ),
    "slow steps": ((WAITING,), {Outcome.exit_code: ["max_wall_time=1s"], Outcome.has_bar: ["progress_bar=false"]}),
    "probed": (
        (PROBE,),
        {Outcome.threads: ["num_threads=3", "dataloader={num_workers: 5}"], Outcome.has_used_gpu: ["device=gpu"]},
    ),
    "on a GPU": (
        (PROBE, "device=gpu"),
        {Outcome.has_cublas_setting: ["deterministic_mode=true"], Outcome.has_used_tf32: ["allow_tf32=true"]},
    ),
    "data elsewhere": (
        ("train_dataset={text: {path: a.txt, seq_len: 4}}", "val_dataset=None", "train_batch_size=2",
         "model={gpt2: {model_config: {n_layer: 1, n_head: 1, n_embd: 8}}}"),
        {Outcome.exit_code: ["datadir=.."]},
    ),
    "a used folder": (("output_dir=..", "run_name=earlier"), {Outcome.exit_code: ["autoresume=true"]}),
    "another used folder": (("output_dir=..", "run_name=earlier"), {Outcome.exit_code: ["save_overwrite=true"]}),
    "loading": ((EARLIER,), {Outcome.metrics: ["load_weights_only=true", "load_ignore_keys=fc2"]}),
    "loading too many": (
        ("load_path=../more.safetensors",),
        {Outcome.exit_code: ["load_strict_model_weights=false"]},
    ),
    "a name in a store": (
        ("load_path=checkpoints/ep0-ba2-rank0",),
        {Outcome.exit_code: [EARLIER_STORE]},
    ),
    "downloading": (
        (PROBE, "load_path=checkpoints/ep0-ba2-rank0", EARLIER_STORE, "progress_bar=false"),
        {Outcome.reads_often: ["load_chunk_size=2"]},
    ),
    "uploading": ((UPLOADING,), {Outcome.files: ["save_artifact_name=up{batch}", "save_latest_artifact_name=last"]}),
    "two ranks": (
        ("-n", "2", "grad_accum=3", "model={layers: {net: [flatten, linear: 8, batch_norm, linear: outputs]}}"),
        {
            Outcome.checkpoint: ["ddp_sync_strategy=multi_auto_sync", "sync_batch_norm=true"],
            Outcome.files: [ZERO_1, "pipeline={stages: 2}"],
        },
    ),
    "tracing": (
        (*TRACED, "sys_prof_cpu=false"),  # Steps this short may fall between two of the kernel's ticks.
        {
            Outcome.traced_batches: ["prof_schedule={cyclic: {active: 3}}"],
            Outcome.files: ["prof_trace_handlers={json: {folder: elsewhere}}", "torch_prof_profile_memory=true"],
            Outcome.counter_names: [
                "sys_prof_memory=true",
                "sys_prof_disk=true",
                "sys_prof_net=true",
            ],
        },
    ),
    "tracing slow steps": (
        (*TRACED, WAITING, "sys_prof_stats_thread_interval_seconds=100"),
        {Outcome.samples_often: ["sys_prof_stats_thread_interval_seconds=0.001"],
         Outcome.counter_names: ["sys_prof_cpu=false"]},
    ),
    "tracing operators": (
        (*OPERATORS, UPLOADING),
        {
            Outcome.operator_details: [
                "torch_prof_record_shapes=true",
                "torch_prof_with_stack=true",
                "torch_prof_with_flops=true",
            ],
            Outcome.files: [
                "torch_prof_folder=elsewhere",
                "torch_prof_filename=ops{batch}.json",
                "torch_prof_artifact_name=up{batch}.json",
                "torch_prof_use_gzip=true",
                "torch_prof_num_traces_to_keep=0",
            ],
        },
    ),
    "a used trace folder": (
        (*OPERATORS, "torch_prof_folder=../earlier"),
        {Outcome.exit_code: ["torch_prof_overwrite=true"]},
    ),
}  # fmt: skip


def test_no_key_is_left_out():
    changes = [change for _, ways in SETTINGS.values() for listed in ways.values() for change in listed]
    keys = set(json.loads(trainctl("describe", "--schema").out)["properties"]) - {"inherits"}
    tested_apart = {"collective_timeout", "dist_timeout", "load_progress_bar", "save_base_weights"}
    assert keys == {change.split("=")[0] for change in changes} | tested_apart


@pytest.mark.parametrize("name", SETTINGS)
def test_each_key_changes_what_a_run_does(name, tmp_path):
    setting, ways = SETTINGS[name]
    fit("run_name=earlier", "max_duration=2ba")
    write_table(changed_rows(make_rows(), kind=lambda kind: "cat" if kind == "cat" else "other"))
    weights = {name[6:]: array for name, array in load_file(EARLIER.split("../")[1]).items() if name[:6] == "model."}
    save_file(weights | {"more": weights["fc1.bias"]}, "more.safetensors")
    Path("a.txt").write_text("some words " * 20)
    Path("probe.sh").write_text("{ ls /proc/$PPID/task | wc -l; cat /proc/$PPID/io; env | grep CUBLAS; } >probe; true")
    gpu = {"LD_PRELOAD": "libsimulated_gpu.so", "LD_LIBRARY_PATH": str(BUILD / "tests")}
    env = gpu | {"SIMULATED_GPU_LOG": "gpu_operators"} if PROBE in setting else {}
    usual, again = (outcome(tmp_path / folder, setting, env) for folder in ("usual", "again"))
    for look, changes in ways.items():
        assert look(usual) == look(again), f"{look.__name__} differs by itself"
        for change in changes:
            changed = outcome(tmp_path / f"with {change.split('=')[0]}", [*setting, change], env)
            assert changed.code == 0 or (look is Outcome.exit_code and usual.code == 0), changed.screen
            assert look(changed) != look(usual), change


def test_dist_timeout_ends_a_wait_that_would_go_on():
    meeting = "--world_size=2", "--node_rank=0", "--master_addr=127.0.0.1"
    command = [TRAINCTL, "fit", "small.yaml", *meeting, f"--master_port={free_port()}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as patient:
        fit(*meeting, f"--master_port={free_port()}", "dist_timeout=1", "run_name=b", code=5)
        is_waiting = patient.poll() is None
        patient.kill()
    assert is_waiting


def test_load_progress_bar_shows_a_slow_download(serve, tmp_path):
    class Slow(QuietHandler):
        def copyfile(self, source, target):
            while piece := source.read(4096):
                time.sleep(0.1)
                target.write(piece)

    fit("max_duration=2ba")
    setting = f"load_path={serve('.', Slow)}/a/checkpoints/latest-rank0", "progress_bar=false"
    for shows in (True, False):
        assert outcome(tmp_path / str(shows), [*setting, f"load_progress_bar={shows}"], {}).has_bar() == shows
