"""Traces are read with the trace engine of Chromium's DevTools."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from language import fit_text, from_config, sentences, write_records
from ranks import PIPELINE, ZERO_2
from support import assert_same_run, column, fit

TRACED = "prof_schedule=cyclic", "prof_trace_handlers=json"
CONVOLUTIONAL = (
    "model={resnet_cifar: {model_name: resnet_20}}",
    "train_dataset={synthetic: {shape: [3, 8, 8]}}",
    "train_batch_size=16",
    "max_duration=6ba",
    "val_dataset=None",
)

READ_TRACE = """
const [events, done] = arguments;
import("devtools://devtools/bundled/models/trace/trace.js").then(async (engine) => {
  const model = engine.TraceModel.Model.createWithAllHandlers();
  await model.parse(events);
  const trace = model.parsedTrace();
  const spans = [];
  const walk = (node, parents) => {
    const { name, pid, ts, dur, args } = node.entry;
    spans.push({ name, rank: pid, start: ts, end: ts + dur, args, parents });
    for (const child of node.children) walk(child, [...parents, name]);
  };
  for (const process of (trace.data ?? trace).Renderer.processes.values())
    for (const thread of process.threads.values()) for (const root of thread.tree?.roots ?? []) walk(root, []);
  done(spans);
}).catch((error) => done(String(error.stack)));
"""


def events_in(path):
    events = json.loads(
        gzip.decompress(Path(path).read_bytes()) if str(path).endswith(".gz") else Path(path).read_text()
    )
    return events if isinstance(events, list) else events["traceEvents"]


@pytest.fixture
def read(chromium):
    """Gives a file's spans, each with the names of those around it."""

    def spans_of(path):
        chromium.get("devtools://devtools/bundled/trace_app.html")
        spans = chromium.execute_async_script(READ_TRACE, events_in(path))
        assert isinstance(spans, list), spans
        return spans

    return spans_of


def named(spans, name, **more):
    return [span for span in spans if span["name"] == name and span.items() >= more.items()]


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def batches_in(path):
    return [event["args"]["batch"] for event in events_in(path) if (event["name"], event["ph"]) == ("event/batch", "B")]


def test_a_trace_nests_kernels_in_layers_in_phases(read):
    fit(
        *TRACED, "algorithms=label_smoothing", "callbacks=lr_monitor", "validate_every_n_batches=3", "save_interval=2ba"
    )
    spans = read("a/traces/ep0-ba5-rank0.json")
    counts = Counter(span["name"] for span in spans)
    for name in (
        *(
            "dataloader/train",
            "event/batch",
            "event/forward",
            "event/loss",
            "event/backward",
            "trainctl::apply_updates",
        ),
        *("algorithm/label_smoothing/event/before_loss", "callback/lr_monitor/event/batch_end"),
    ):
        assert counts[name] == 4, name
    assert (counts["event/eval"], counts["dataloader/eval"], counts["checkpoint/snapshot"]) == (1, 3, 3)
    step = ["event/epoch", "event/batch", "event/train_batch"]
    first, second = (span["parents"] for span in named(spans, "trainctl::linear")[:2])
    assert first[:-1] == second[:-1] == [*step, "event/forward"]
    assert [span["parents"] for span in named(spans, "trainctl::linear_backward")[:2]] == [
        [*step, "event/backward", f"{layer[-1]}/backward"] for layer in (second, first)
    ]


def test_the_schedule_counts_batches_within_each_epoch():
    fit(
        "prof_schedule={cyclic: {skip_first: 1, wait: 1, warmup: 1, active: 3, repeat: 0}}",
        TRACED[1],
        "max_duration=19ba",
    )
    assert {name: batches_in(f"a/traces/{name}") for name in names_in("a/traces")} == {
        "ep0-ba6-rank0.json": [3, 4, 5],
        "ep0-ba10-rank0.json": [8, 9],
        "ep1-ba16-rank0.json": [13, 14, 15],
        "ep1-ba19-rank0.json": [18],
        "node0.json": [3, 4, 5, 8, 9, 13, 14, 15, 18],
    }


def test_old_traces_are_pruned_and_a_resume_adds_to_the_merged_one():
    settings = TRACED[0], "prof_trace_handlers={json: {num_traces_to_keep: 1}}"
    operators = "torch_prof_record_shapes=true", "torch_prof_num_traces_to_keep=1"
    fit(*settings, *operators, "--pause-at=2ep", code=75)
    assert names_in("a/traces") == ["ep1-ba15-rank0.json", "node0.json"]
    assert names_in("a/torch_traces") == ["rank0.15.pt.trace.json"]
    fit(*settings, "--resume")
    assert batches_in("a/traces/node0.json") == [10 * epoch + batch for epoch in range(3) for batch in range(1, 5)]


@pytest.mark.parametrize("layout", ["deepspeed=None", ZERO_2, PIPELINE])
def test_ranks_are_merged_on_one_clock(read, layout):
    fit(*TRACED, "-n", 2, layout, "max_duration=1ep")
    assert names_in("a/traces") == ["ep0-ba5-rank0.json", "ep0-ba5-rank1.json", "node0.json"]
    spans = read("a/traces/node0.json")
    first, second = (named(spans, "event/batch", rank=rank) for rank in (0, 1))
    assert len(first) == 4
    for one, other in zip(first, second, strict=True):
        # Neither can end a step before the other has begun it.
        assert max(one["start"], other["start"]) < min(one["end"], other["end"])
    assert named(spans, "communication/all_reduce", rank=1)


def test_the_operator_profiler_names_our_kernels_and_libtorchs(read):
    keys = [f"torch_prof_{key}=true" for key in ("record_shapes", "profile_memory", "with_stack", "use_gzip")]
    weights = f"class_weights={[1] * 10}"  # No tuned kernel takes those, so LibTorch computes the loss.
    ran = fit(*TRACED, *CONVOLUTIONAL, weights, *keys, "torch_prof_folder=ops", "torch_prof_filename={batch}.json")
    assert len(ran.err.splitlines()) == 3, "LibTorch's profiler has printed"
    assert column("a", "profiler/state") == [1, 2, 2, 2, 3, 0]
    spans = read("ops/5.json.gz")
    for kernel in ("conv2d", "batch_norm", "adaptive_avg_pool", "linear"):
        assert named(spans, f"trainctl::{kernel}")[0]["parents"][-1].startswith("layer/")
        assert named(spans, f"trainctl::{kernel}_backward")
    assert named(spans, "trainctl::product")[0]["args"]["Input Dims"][:2] == [[16, 3, 8, 8], [16, 3, 3, 3]]
    assert named(spans, "aten::cross_entropy_loss")[0]["args"]["Input Dims"][:2] == [[16, 10], [16]]
    assert not any("flops" in span["args"] for span in spans)
    assert any(event["name"] == "[memory]" for event in events_in("ops/5.json.gz"))

    merged = read("a/traces/node0.json")
    for operator, phase in zip(named(merged, "aten::cross_entropy_loss"), named(merged, "event/loss"), strict=True):
        assert abs(operator["start"] - phase["start"]) < (phase["end"] - phase["start"]) + 1000


@pytest.mark.parametrize("precision", ["fp32", "fp16"], ids=["tuned", "plain"])
def test_flops_are_those_of_the_products(precision):
    model = "model={layers: {net: [conv2d: {out: 5, stride: 2}, flatten, linear: outputs]}}"
    data = "train_dataset={synthetic: {shape: [3, 8, 8]}}", "val_dataset=None", "train_batch_size=16"
    fit(*TRACED, model, *data, "torch_prof_with_flops=true", f"precision={precision}", "max_duration=5ba")
    events = events_in("a/torch_traces/rank0.5.pt.trace.json")
    flops = {event["args"]["flops"] for event in events if "flops" in event.get("args", {})}
    assert flops >= {2 * 16 * (4 * 4 * 5) * (3 * 3 * 3), 2 * 16 * 80 * 10}
    assert not any(event["name"].startswith("layer/") or event["name"] == "[memory]" for event in events)


def test_system_counters_come_in_their_right_units():
    def counters(*arguments):
        fit(*TRACED, *CONVOLUTIONAL, "save_overwrite=true", "sys_prof_stats_thread_interval_seconds=0.01", *arguments)
        return {event["name"]: event["args"] for event in events_in("a/traces/node0.json") if event["ph"] == "C"}

    def loopback_kb():
        return int(re.search(r"lo: *(\d+)", Path("/proc/net/dev").read_text())[1]) / 1024

    [(name, load)] = counters().items()
    assert name == "cpu"
    assert 0 <= load["cpu_percent"] <= 100

    before = loopback_kb()
    found = counters("sys_prof_cpu=false", "sys_prof_memory=true", "sys_prof_net=true", "sys_prof_disk=true")
    assert "cpu" not in found
    assert before <= found["network/lo/kb_recv"]["kb_recv"] <= loopback_kb()
    total = int(re.search(r"MemTotal: *(\d+)", Path("/proc/meminfo").read_text())[1]) / 2**20
    assert sum(found["memory/virtual"].values()) == pytest.approx(total)
    used = [words[2] for words in map(str.split, Path("/proc/diskstats").read_text().splitlines()) if int(words[3])]
    assert {f"disk/{disk}/read_bytes" for disk in used} <= found.keys()


def tables_of(err):
    parts, layers = err.split("\n\n")[2:4]
    return [{words[0]: words[1:] for words in map(str.split, table.splitlines()[1:])} for table in (parts, layers)]


def test_the_profile_flag_needs_no_keys_and_changes_nothing(read):
    err = fit("--profile", "hidden=[64, 1024, 1024]").err
    fit("run_name=b", "hidden=[64, 1024, 1024]")
    assert_same_run("a", "b")
    assert "profile of 29 steps after the first" in err
    parts, layers = tables_of(err)
    times = {name: float(cells[0]) for name, cells in parts.items()}
    assert times.pop("total") == pytest.approx(sum(times.values()), abs=0.01)
    assert times["communication"] == times["algorithms"] == 0
    assert all(times[name] > 0 for name in ("data", "forward", "backward", "optimizer", "checkpoints", "evaluation"))
    assert sum(kind == "linear" and float(back) > 0 for kind, *_, back, _ in layers.values()) == 4
    for place, name in ((-3, "forward"), (-2, "backward")):
        assert sum(float(cells[place]) for cells in layers.values()) <= times[name]
    assert len(named(read("a/traces/node0.json"), "event/batch")) == 4


def test_the_profile_lists_ten_layers_by_path_and_counts_communication():
    write_records("t.jsonl", [{"text": text} for text in sentences(200)])
    data = {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 16}}
    err = fit_text(from_config("gpt2"), data, "--profile", "-n", 2, "gradient_checkpointing=true").err
    parts, layers = tables_of(err)
    assert float(parts["communication"][0]) > 0
    assert len(layers) == 10
    assert any(name.startswith("transformer.h.") and float(cells[-2]) > 0 for name, cells in layers.items())


def test_a_failure_in_a_traced_step_is_reported_as_itself():
    fit(*TRACED, "--profile", "torch_prof_record_shapes=true", "optimizer={sgd: {lr: 1e30}}", code=4)


def test_a_trace_that_cannot_be_written_does_not_end_the_run():
    Path("traces").touch()
    elsewhere = TRACED[0], "prof_trace_handlers={json: {folder: traces}}", "save_overwrite=true"
    assert fit(*elsewhere, code=5).result["batch"] == 0
    Path("traces").unlink()
    spoiler = "callbacks={command: {args: [sh, -c, 'rm -rf traces; touch traces'], events: [epoch_start]}}"
    ran = fit(*elsewhere, spoiler, "-n", 2, ZERO_2)
    assert "a trace is lost" in ran.err
    assert ran.result["batch"] == 30


def test_a_schedule_that_never_comes_is_reported():
    assert "no trace was written" in fit("prof_schedule={cyclic: {skip_first: 10}}", TRACED[1]).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (TRACED[:1], "needs prof_trace_handlers"),
        (TRACED[1:], "needs prof_schedule"),
        ([TRACED[0], "prof_trace_handlers={json: {filename: t.json}}", "-n", 2], "put {rank} in it"),
        (["prof_wait=1"], "prof_schedule.cyclic.wait"),
        (["torch_prof_folder={batch}"], "{batch} is not a placeholder here"),
        ([TRACED[0], "prof_trace_handlers={json: {folder: .}}"], "prof_trace_handlers.json.overwrite: . is not empty"),
        ([*TRACED, "torch_prof_folder=.", "torch_prof_with_flops=true"], "torch_prof_overwrite: . is not empty"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    assert message in fit(*settings, code=2).err
    assert not Path("a").exists()
