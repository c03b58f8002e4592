"""Training on a GPU. Most tests run twice: on the simulated one of tests/simulated_gpu, and on a real one if there is.

The real one needs build-cuda/trainctl, or the binary that GPU_TRAINCTL names.
"""

import functools
import json
import math
from pathlib import Path

import pytest
import torch

import support
from algorithm_runs import SETTINGS, run_of
from export_model import export_model
from exported_models import Encoder, Stateful
from following import assert_follows, fit_in_order
from gpus import GPU, not_rehearsed, operators_of
from language import NO_DROPOUT, fit_text, from_config, sentences, tiny, write_records
from precision_runs import LAYERS, OVERFLOWING
from ranks import PIPELINE, ZERO_1, ZERO_2
from support import LATEST, assert_same_run, column, fit, records, trainctl


def fit_pairs(key, *arguments, dropout=False, **options):
    """Rows of different lengths, so that there is padding."""
    sizes = {} if dropout else NO_DROPOUT[key.split("_")[0]]
    if key == "bert_classification":
        tiny(key)
        write_records("t.jsonl", [{"text": text, "y": row % 2} for row, text in enumerate(sentences(40))])
        data = {"table": {"path": "t.jsonl", "target": "y", "text": "text", "tokenizer": "base"}}
    else:
        write_records("t.jsonl", [{"prompt": text, "completion": text} for text in sentences(40, most=4)])
        data = {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 48}}
    return fit_text(from_config(key, **sizes), data, *arguments, **options)


def assert_close_runs(first, second, rel=1e-3):
    for ours, theirs in zip(records(first), records(second), strict=True):
        for record in (ours, theirs):
            record.pop("metrics/eval/AUROC", None)  # Rounding reorders the scores of an untrained model.
        for line in (ours, theirs):
            line.pop("metrics/eval/AveragePrecision", None)  # It jumps when two nearly equal scores change places.
        assert ours == pytest.approx(theirs, rel=rel, abs=rel)


@pytest.mark.parametrize(
    "optimizer",
    [
        {"adamw": {"lr": 0.003, "weight_decay": 0.1}},
        {"adam": {"lr": 0.003, "weight_decay": 0.1, "amsgrad": True}},
        {"radam": {"lr": 0.003}},
        {"sgd": {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}},
        {"decoupled_sgdw": {"lr": 0.05, "weight_decay": 0.01}},
        {"rmsprop": {"lr": 0.001}},
    ],
    ids=lambda optimizer: next(iter(optimizer)),
)
@not_rehearsed
def test_the_gpu_takes_the_cpus_steps(gpus, optimizer):
    settings = "dropout=0", f"optimizer={json.dumps(optimizer)}", "grad_clip_norm=0.5", "grad_accum=2"
    fit(*settings)
    assert ", 1 GPU, " in fit(*settings, *GPU, "run_name=b").err
    assert_close_runs("a", "b")


@not_rehearsed
@pytest.mark.parametrize("precision", [["precision=fp32"], OVERFLOWING])
def test_muon_takes_the_cpus_steps(gpus, precision):
    settings = "hidden=[96, 16]", "dropout=0", "optimizer=muon", "grad_clip_norm=0.5", "max_duration=12ba", *precision
    fit(*settings)
    fit(*settings, *GPU, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=5e-3)


@pytest.mark.parametrize(
    "model",
    [
        "model=mnist_classifier",
        "model={resnet_cifar: {model_name: resnet_20}}",
        "model={mlp: {class_weights: balanced}}",
    ],
)
def test_image_models_give_the_cpus_first_losses(gpus, model):
    settings = model, "max_duration=2ba", "optimizer={sgd: {lr: 1e-4}}", "compute_training_metrics=true"
    fit(*settings)
    fit(*settings, *GPU, "run_name=b")
    assert_close_runs("a", "b", 1e-2)


@pytest.mark.parametrize("key", ["gpt2", "llama", "bert_classification"])
def test_language_models_give_the_cpus_losses(gpus, key):
    settings = "val_fraction=0.2", "gradient_checkpointing=true"
    fit_pairs(key, *settings)
    fit_pairs(key, *settings, *GPU, "run_name=b")
    assert_close_runs("a", "b")


@pytest.mark.parametrize("dtype", ["bf16", "int8", "nf4"])
def test_frozen_weights_and_chunks_of_logits_give_the_cpus_losses(gpus, dtype):
    write_records("t.jsonl", [{"text": text} for text in sentences(100)])
    run = from_config("llama", vocab_size=9000), {"text": {"path": "t.jsonl", "seq_len": 16}}
    run = *run, "lora={rank: 2, on_random_weights: true}", f"frozen_dtype={dtype}"
    fit_text(*run)
    fit_text(*run, *GPU, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-3)


@pytest.mark.parametrize("module", [Encoder, Stateful])
def test_an_exported_model_follows_python(gpus, module):
    torch.manual_seed(0)
    inputs = [torch.randn(80, 6)]
    if module is Encoder:
        inputs = [torch.randint(20, (80, 7)), torch.arange(7).expand(80, 7) > torch.randint(7, (80, 1))]
    model, targets = module(), torch.arange(80) % 4
    export_model(model, tuple(tensor[:2] for tensor in inputs), "m.pt2")
    fit_in_order(inputs, targets, "model={exported: {path: m.pt2}}", *GPU)
    assert_follows(model, inputs, targets)


@pytest.mark.parametrize("settings", [["precision=fp32"], ["--bf16"], OVERFLOWING])
def test_a_resume_is_exact_and_the_cpu_can_go_on(gpus, settings):
    settings = *settings, *GPU, "algorithms=[ema, mixup]", "validate_every_n_batches=4", "save_interval=3ba"
    fit(*settings, "run_name=b")
    for pause in ("4ba", "16ba"):
        fit(*settings, "--resume", "--pause-at", pause, code=75)
    result = fit(*settings, "--resume").result
    assert_same_run("a", "b")
    assert trainctl("eval", LATEST).result["metrics"].items() <= result["metrics"].items()
    assert fit(*settings, "--resume", "device=cpu", "max_duration=4ep").result["batch"] == 40


@not_rehearsed
def test_overflows_are_skipped_as_on_the_cpu(gpus):
    settings = "dropout=0", OVERFLOWING[1], "max_duration=12ba"
    fit(*settings, "precision=fp16")
    assert ", fp16, " in fit(*settings, *GPU, "precision=amp", "run_name=b").err
    assert column("b", "trainer/loss_scale") == column("a", "trainer/loss_scale")
    assert column("b", "trainer/skipped_steps")[-1] > 0
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-2)


def test_divergence_is_found_late_but_names_its_step_and_is_never_saved(gpus):
    settings = "dropout=0", "optimizer={sgd: {lr: 1e30}}", "save_interval=1ba"
    expected = fit(*settings, code=4).result
    for name, saving in [("b", []), ("c", ["save_folder=None"])]:
        result = fit(*settings, *saving, *GPU, f"run_name={name}", code=4).result
        assert (result["error"], result["batch"]) == (expected["error"], expected["batch"])
        assert len(records(name)) == len(records("a"))
    assert support.saved_names("b") == support.saved_names("a")


@pytest.mark.parametrize("layout", ["grad_accum=2", ZERO_1, ZERO_2, PIPELINE, "sync_batch_norm=true"])
def test_two_ranks_take_the_cpus_steps(gpus, layout):
    if gpus < 2:
        pytest.skip("needs two GPUs")
    settings = LAYERS, layout, "optimizer={sgd: {lr: 0.01}}", "grad_clip_norm=0.5", "max_duration=1ep", "-n", "2"
    fit(*settings)
    fit(*settings, *GPU, "run_name=b")
    assert_close_runs("a", "b", 5e-3)


@pytest.mark.parametrize("name", SETTINGS)
def test_an_algorithm_works_there(gpus, name):
    result = fit(*run_of(name), *GPU, "--bf16", "max_duration=3ep").result
    assert all(math.isfinite(value) for value in result["metrics"].values())


STEPS_OF = {
    "images": functools.partial(fit, LAYERS, "val_dataset=None", "grad_clip_norm=1", "grad_accum=2"),
    "fp16": functools.partial(fit, "val_dataset=None", *OVERFLOWING, "algorithms=[sam, agc, ema, cutmix]"),
    "muon": functools.partial(fit, "val_dataset=None", *OVERFLOWING, "optimizer=muon", "grad_clip_norm=1"),
    "gpt2": functools.partial(fit_pairs, "gpt2", dropout=True),
    "llama": functools.partial(fit_pairs, "llama"),
    "bert": functools.partial(fit_pairs, "bert_classification", dropout=True),
}


@pytest.mark.parametrize("name", STEPS_OF)
def test_no_ordinary_step_waits_for_the_gpu(simulated, name):
    short, long = (operators_of(STEPS_OF[name], f"max_duration={steps}ba") for steps in (2, 6))
    assert [line for line in long if line.startswith("wait")] == [line for line in short if line.startswith("wait")]
    # Each step's loss is read once, and but for the last, after the next step's forward pass has been queued.
    reads = [number for number, line in enumerate(long) if line == "event"]
    assert len(reads) == 6
    assert all(any("nll_loss_forward" in line for line in long[read - 6 : read]) for read in reads[:-1])


@pytest.mark.parametrize("is_fused", [True, False])
def test_the_policy_chooses_the_kernels_and_the_types(simulated, is_fused):
    policy = {"use_fused_adam": is_fused, "use_fused_clip_norm": is_fused, "autocast_fp32_ops": ["conv2d"]}
    lines = operators_of(fit, LAYERS, "--bf16", f"gaudi_config={json.dumps(policy)}", "max_duration=1ba")

    def types_in(name):
        return {dtype for line in lines if line.startswith(f"aten::{name} ") for dtype in line.split()[1:]}

    assert bool(types_in("_fused_adamw_")) == bool(types_in("_foreach_norm")) == is_fused
    assert types_in("convolution") == types_in("convolution_backward") == {"Float"}
    assert types_in("addmm") == types_in("mm") == {"BFloat16"}


WIDE = "model={layers: [conv2d: 64, batch_norm, relu, global_avg_pool, linear: outputs]}", "eval_batch_size=8", *GPU


@pytest.mark.parametrize(("ranks", "memory"), [(1, "4000000"), (2, "99000000,2000000")])
def test_auto_splits_until_the_batch_fits_and_leaves_no_trace_of_the_attempts(simulated, ranks, memory):
    settings, env = (*WIDE, "ddp_sync_strategy=forced_sync", "-n", ranks), {"SIMULATED_GPU_BYTES": memory}
    assert "out of memory; lower train_batch_size" in fit(*settings, "run_name=fixed", env=env, code=5).result["error"]

    assert (
        "taken again with grad_accum 2" in fit(*settings, "grad_accum=auto", "--pause-at", "1ep", env=env, code=75).err
    )
    assert "out of memory" not in fit(*settings, "grad_accum=auto", "--resume", env=env).err
    [found] = set(column("a", "trainer/grad_accum"))
    assert found == 4
    fit(*settings, f"grad_accum={found}", "run_name=b")
    assert column("a", "loss/train") == column("b", "loss/train")
    assert support.tensors(LATEST) == support.tensors("b/checkpoints/latest-rank0")


def test_auto_gives_up_when_the_least_microbatch_does_not_fit(simulated):
    result = fit(*WIDE, "grad_accum=auto", "train_batch_size=9", env={"SIMULATED_GPU_BYTES": "50000"}, code=5).result
    assert "even for two samples at a time" in result["error"]


def test_auto_takes_a_gpu_if_there_is_one(simulated):
    assert "using the GPU" in fit("device=auto", "--dry-run").err
    assert "using the CPU" in fit("device=auto", "-n", "2", env={"SIMULATED_GPU_COUNT": "0"}).err


def test_a_run_that_names_no_device_is_told_of_the_gpu(simulated):
    assert "add --device gpu" in fit("max_duration=1ba").err
    assert "GPU" not in fit("max_duration=1ba", "device=cpu", "run_name=b").err


def test_devices_names_the_gpu(simulated):
    env = {"SIMULATED_GPU_BYTES": "100,99000000"}
    fit("device=gpu", "--devices", "1", env=env)
    assert "out of memory" in fit("device=gpu", "run_name=b", env=env, code=5).result["error"]


@pytest.mark.parametrize(
    ("arguments", "count", "message"),
    [
        ([], 0, "no GPU can be used; check nvidia-smi and CUDA_VISIBLE_DEVICES, or add --device cpu"),
        (["--dry-run"], 0, "add --device cpu"),
        (["-n", "3"], 2, "3 ranks need a GPU each, but there are 2"),
        (["--devices", "0,2"], 2, "there is no GPU 2"),
    ],
)
def test_missing_gpus_are_explained(simulated, arguments, count, message):
    assert message in fit("device=gpu", *arguments, env={"SIMULATED_GPU_COUNT": str(count)}, code=5).result["error"]
    assert not Path("a").exists()


@not_rehearsed
def test_monitors_and_the_profiler_work_on_the_gpu(gpus):
    monitors = "callbacks={grad_monitor: {log_layer_grad_norms: true}, lr_monitor: {}, loss_monitor: {}}"
    settings = monitors, "dropout=0", "grad_clip_norm=0.5", "save_interval=7ba"
    fit(*settings)
    fit(*settings, *GPU, "run_name=b", "--pause-at=14ba", code=75)
    fit(*settings, *GPU, "run_name=b", "--resume")
    assert column("b", "loss/train_epoch") == pytest.approx(column("a", "loss/train_epoch"), rel=1e-3)
    for ours, theirs in zip(records("a", "lr"), records("b", "lr"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-3)

    traced = "--profile", "torch_prof_record_shapes=true", "sys_prof_memory=true"
    err = fit(*GPU, "run_name=c", "callbacks={memory_monitor: {}, timer: {}}", *traced).err
    assert min(column("c", "memory/active_mem")) >= 4 * 4 * 1210  # Weights, gradients and two moments.
    assert "linear" in err.split("backward ms")[1]
    assert "memory/cuda/active_mem" in Path("c/traces/node0.json").read_text()
