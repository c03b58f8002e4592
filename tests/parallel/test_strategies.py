"""Any layout of ranks trains as one process does."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from export_model import export_model
from ranks import INTERLEAVED, PIPELINE, ZERO_1, ZERO_2, ZERO_3
from support import LATEST, column, fit, metadata, predictions, saved_names, scoring, trainctl

# 101 samples end in a batch of 1, which leaves ranks empty-handed. Some targets count for nothing.
DATA = "{tensors: {path: t.npz, drop_last: false}}"
NET = "[conv1d: 4, relu, repeat: {times: 2, net: [residual: [conv1d: 4, gelu]]}, flatten, linear: 9, tanh, linear]"
RUN = (
    *(f"train_dataset={DATA}", *scoring(DATA), f"model={{layers: {NET}}}", "train_batch_size=25"),
    *("grad_clip_norm=0.3", "optimizer={sgd: {lr: 0.3, momentum: 0.9}}", "compute_training_metrics=true"),
)

LAYOUTS = {
    "2 ranks": ["-n", 2],
    "3 ranks that accumulate": ["-n", 3, "grad_accum=4"],
    "every microbatch averaged": ["--devices", "0,1", "grad_accum=3", "ddp_sync_strategy=multi_auto_sync"],
    "averaged afterwards": ["-n", 4, "grad_accum=2", "ddp_sync_strategy=forced_sync"],
    "ZeRO 0": ["-n", 2, "deepspeed={train_batch_size: 25, gradient_clipping: 0.3}"],
    "ZeRO 1": ["-n", 3, ZERO_1],
    "ZeRO 2": ["-n", 3, ZERO_2, "grad_accum=2"],
    "ZeRO 3": ["-n", 3, ZERO_3, "grad_accum=2"],
    "1f1b": ["-n", 3, "pipeline={stages: 3, num_microbatches: 4}"],
    "interleaved": ["-n", 2, INTERLEAVED],
    "pipelines side by side, with ZeRO": ["-n", 4, INTERLEAVED, ZERO_1],
    "a pipeline's recipe in one process": [PIPELINE],
}


@pytest.fixture(autouse=True)
def arrays():
    draw = np.random.default_rng(0)
    inputs = draw.normal(size=(101, 2, 6))
    np.savez("t.npz", inputs=inputs, targets=np.where(np.arange(101) % 7 == 3, -100, inputs[:, 0, :3].argmax(1)))


def exported(run):
    trainctl("export", f"{run}/checkpoints/latest-rank0", "-o", f"{run}/out", "--overwrite")
    return load_file(f"{run}/out/model.safetensors")


def assert_close_runs(first, second):
    for key in ("loss/train", "metrics/eval/CrossEntropy"):
        assert column(second, key) == pytest.approx(column(first, key), rel=1e-4)
    torch.testing.assert_close(exported(second), exported(first), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_losses_metrics_and_weights_of_one_process(layout):
    alone = fit(*RUN).result
    ran = fit(*RUN, *LAYOUTS[layout], "run_name=b")
    assert len(ran.out.splitlines()) == 1
    assert_close_runs("a", "b")
    assert ran.result["metrics"] == pytest.approx(alone["metrics"], rel=1e-4)
    assert (ran.result["metrics"]["metrics/eval/samples"], ran.result["sample"]) == (101, 303)


def test_freezing_and_groups_reach_every_stage_and_shard():
    tuning = "freeze=0", "param_groups=[{params: '6', lr: 0.01}]"
    fit(*RUN, *tuning)
    fit(*RUN, *tuning, "-n", 4, PIPELINE, ZERO_1, "run_name=b")
    assert_close_runs("a", "b")


@pytest.mark.parametrize("layout", [[], [ZERO_2]])
def test_an_exported_model_with_a_tied_and_an_unused_parameter(layout):
    linear = torch.nn.Linear
    model = torch.nn.Sequential(torch.nn.Flatten(), linear(12, 12), torch.nn.Tanh(), linear(12, 12), linear(12, 3))
    model[3].weight = model[1].weight
    model.register_parameter("spare", torch.nn.Parameter(torch.ones(2)))
    export_model(model, torch.randn(2, 2, 6), "m.pt2")
    fit(*RUN, "model={exported: {path: m.pt2}}")
    fit(*RUN, "model={exported: {path: m.pt2}}", "-n", 2, *layout, "run_name=b")
    assert_close_runs("a", "b")
    error = fit(*RUN, "model={exported: {path: m.pt2}}", "-n", 2, PIPELINE, "run_name=c", code=2).err
    assert "an exported model cannot be cut" in error
    assert "write 2" in fit(*RUN, "model={exported: {path: m.pt2}}", "-n", 2, ZERO_3, "run_name=c", code=2).err


def test_synchronised_batch_norm_is_that_of_one_process():
    model = "model={layers: [conv1d: 4, residual: [batch_norm], relu, batch_norm, flatten, linear]}"
    fit(*RUN, model)
    fit(*RUN, model, "-n", 3, "sync_batch_norm=true", "run_name=b")
    assert_close_runs("a", "b")


NOISY = "model={layers: [conv1d: 4, batch_norm, relu, dropout: 0.2, flatten, linear: 9, relu, linear]}"


@pytest.mark.parametrize(
    "layout", [["-n", 3], ["-n", 3, ZERO_1], ["-n", 2, ZERO_2], ["-n", 3, ZERO_3], ["-n", 4, INTERLEAVED]]
)
def test_a_resume_in_the_same_layout_is_exact(layout):
    run = *RUN, NOISY, *layout, "optimizer=adam", "validate_every_n_batches=7"
    fit(*run)
    fit(*run, "run_name=b", "--pause-at", "7ba", code=75)
    fit(*run, "run_name=b", "--resume")
    assert Path("b/metrics.jsonl").read_text() == Path("a/metrics.jsonl").read_text()
    torch.testing.assert_close(exported("b"), exported("a"), rtol=0, atol=0)
    assert "already finished" in fit(*run, "run_name=b", "--resume").err


def test_a_run_goes_on_in_any_other_layout():
    fit(*RUN)
    layouts = ["-n", 2, ZERO_2], ["-n", 3, ZERO_3], [], ["-n", 2, ZERO_3], ["-n", 4, PIPELINE], ["-n", 3, ZERO_1]
    for layout, stop in zip(layouts, range(2, 13, 2), strict=True):
        fit(*RUN, *layout, "run_name=b", "--resume", "--pause-at", f"{stop}ba", code=75)
    fit(*RUN, "run_name=b", "--resume", "-n", 2, "save_num_checkpoints_to_keep=1")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-4)
    assert saved_names("b") == ["best-rank0", "ep3-ba15-rank0", "latest-rank0"]


def test_a_sharded_checkpoint_is_a_file_a_rank_that_every_command_reads():
    result = fit(*RUN, "-n", 2, PIPELINE, "save_best_metric=CrossEntropy").result
    files = json.loads(metadata(LATEST)["shards"])["files"]
    assert files == ["ep3-ba15-rank0", "ep3-ba15-rank1"]
    assert len(saved_names("a")) == 7  # With the two before, the two of the best, and the link.
    first, second = (load_file(f"a/checkpoints/{name}").keys() for name in files)
    assert "model.0.weight" in first and "model.6.weight" in second and not first & second

    for checkpoint in (LATEST, f"a/checkpoints/{files[1]}"):
        measured = trainctl("eval", checkpoint).result["metrics"]["metrics/eval/CrossEntropy"]
        assert measured == pytest.approx(result["metrics"]["metrics/eval/CrossEntropy"])
    assert len(predictions("t.npz", checkpoint=result["best_checkpoint"])) == 101
    Path("a/checkpoints", files[1]).unlink()
    assert "is one of 2 shards, and ep3-ba15-rank1 is not beside it" in trainctl("inspect", LATEST, code=3).err


@pytest.mark.parametrize(("layout", "slots"), [(ZERO_1, ["exp_avg"]), (ZERO_3, ["exp_avg", None])])
def test_zero_gives_each_rank_an_even_range_of_every_matrix(layout, slots):
    fit("hidden=[64]", "-n", 3, layout)
    files = [f"a/checkpoints/ep3-ba30-rank{rank}" for rank in range(3)]
    for slot in slots:
        name = f"optimizer.fc2.weight.{slot}" if slot else "model.fc2.weight"
        assert [load_file(file)[name].shape for file in files] == [(3, 64), (3, 64), (4, 64)]
        assert [json.loads(metadata(file)["slices"])[name] for file in files] == [[0, 10], [3, 10], [6, 10]]
    whole = torch.cat([shard["model.fc2.weight"] for shard in map(load_file, files) if "model.fc2.weight" in shard])
    assert torch.equal(exported("a")["fc2.weight"], whole)


def test_shards_go_to_an_object_store_and_come_back(serve):
    store = "{provider: local, container: bucket}"
    Path("bucket").mkdir()
    run = *RUN, "-n", 2, ZERO_1, f"loggers={{object_store: {{object_store_hparams: {store}}}}}", "--resume"
    fit(*RUN, "run_name=whole")
    fit(*run, "--pause-at", "5ba", code=75)
    fit(*run, "output_dir=elsewhere")
    assert_close_runs("whole", "elsewhere/a")
    trainctl("eval", f"{serve('bucket')}/a/checkpoints/ep3-ba15-rank0")
    fit(
        *RUN,
        "load_path=a/checkpoints/latest-rank0",
        f"load_object_store={store}",
        "run_name=c",
        "-n",
        2,
        "load_weights_only=true",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["deepspeed={zero_optimization: {stage: 4}}"], "zero_optimization.stage"),
        ([ZERO_3, "grad_accum=auto"], "auto does not work with ZeRO stage 3"),
        ([ZERO_3, "algorithms=sam", "-n", 2], "stages 2 and 3 do not keep"),
        (["deepspeed={train_batch_size: 8}"], "deepspeed.train_batch_size: is 8, but train_batch_size is 144"),
        (["deepspeed={gradient_clipping: 1}"], "but grad_clip_norm is 0"),
        (["deepspeed={train_micro_batch_size_per_gpu: 144}", "-n", 2], "144 samples make 2 microbatches"),
        (["deepspeed={optimizer: {type: Adam}}"], "deepspeed.optimizer"),
        (["deepspeed={flops_profiler: {enabled: true}}"], "deepspeed.flops_profiler"),
        ([PIPELINE, "-n", 3], "3 ranks cannot be split into pipelines of 2"),
        ([INTERLEAVED, "num_microbatches=3"], "needs a multiple of the 2 stages"),
        ([INTERLEAVED, "num_model_chunks=9", "-n", 2], "too few for 18 parts"),
        ([PIPELINE, ZERO_2], "write 1"),
        (["train_batch_size=2", "-n", 3], "2 samples cannot make 3 microbatches"),
        (["sync_batch_norm=true"], "has no batch norm"),
    ],
)
def test_what_does_not_fit_is_refused_by_name_and_once(arguments, message):
    assert fit(*arguments, code=2).err.count(message) == 1
    assert not Path("a").exists()


def test_saving_the_same_step_in_another_layout_replaces_none_of_its_shards():
    run = ZERO_1, "validate_every_n_batches=1", "save_interval=1ba", "save_best_filename=None", "--resume"
    fit(*run, "-n", 2, "max_wall_time=0.001s", code=75)
    before = json.loads(metadata(LATEST)["shards"])["files"]
    fit(*run, "-n", 3, "max_duration=1ba")
    after = json.loads(metadata(LATEST)["shards"])["files"]
    assert set(before) & set(after) == {"ep0-ba1-rank0"}
    assert saved_names("a") == sorted([*after, "latest-rank0"])


def test_a_resume_removes_the_shards_of_a_save_that_never_finished():
    run = "-n", 2, ZERO_1, "save_best_filename=None", "--resume"
    assert "--resume -n 2" in fit(*run, "--pause-at", "12ba", code=75).err
    for name in ("a/result.json", LATEST, "a/checkpoints/ep1-ba12-rank0"):
        Path(name).unlink()
    fit(*run)
    assert saved_names("a") == [f"ep{n}-ba{n}0-rank{rank}" for n in (2, 3) for rank in (0, 1)] + ["latest-rank0"]
