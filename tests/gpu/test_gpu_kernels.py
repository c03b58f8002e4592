"""Which of LibTorch's kernels a GPU runs, and that they give the CPU's results."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from decoders import tiny_decoder
from gpus import GPU, operators_of
from language import fit_text, pretrained, sentences, stored_weights, tiny, write_records
from support import LATEST, column, fit, probabilities, trainctl

BLOCK = "conv2d: 4, batch_norm, relu, "
CONVOLUTIONS = f"model={{layers: [{2 * BLOCK} global_avg_pool, linear: outputs]}}"
# fp16 is eight times as precise as bf16, and so shows smaller faults. At this scale no step overflows.
FP16 = "precision=fp16", "deepspeed={fp16: {initial_scale_power: 6}}"
WIDE_HEADS = {"gpt2": {}, "llama": {"hidden_size": 32}, "bert": {"hidden_size": 32}}
TEXT_MODELS = ["gpt2", "llama", "bert", "bert_classification"]


def uneven_text(key, **settings):
    """The arguments of `fit_text` for a model whose attention matters, and rows of different lengths."""
    tiny(key, **WIDE_HEADS[key.split("_")[0]] | settings)
    texts = sentences(40, most=7)
    if key == "bert_classification":
        write_records("t.jsonl", [{"text": text, "y": row % 2} for row, text in enumerate(texts)])
        return pretrained(key), {"table": {"path": "t.jsonl", "target": "y", "text": "text"}}
    if key == "bert":
        write_records("t.jsonl", [{"text": text, "y": row % 2} for row, text in enumerate(texts)])
        return pretrained(key), {"text": {"path": "t.jsonl", "seq_len": 21, "mlm_probability": 0.5}}
    write_records("t.jsonl", [{"prompt": text[:5], "completion": text} for text in texts])
    return pretrained(key), {"text": {"path": "t.jsonl", "seq_len": 48}}


def launches(lines):
    return Counter(line.split()[0].removeprefix("aten::") for line in lines)


def step_of(run, *arguments):
    """The launches of one step, once the first few are over."""
    short, long = (launches(operators_of(run, *arguments, f"max_duration={steps}ba")) for steps in (2, 3))
    return Counter(
        {
            name: count
            for name, count in (long - short).items()
            if not name.startswith(("empty", "_reshape", "view", "as_strided", "resize", "record_stream", "event"))
        }
    )


def assert_same_updates(tolerance):
    """Runs a and b have moved the weights that run `start` left alone in the same way."""
    start, ours, theirs = (stored_weights(f"{run}/checkpoints/latest-rank0") for run in ("start", "b", "a"))
    error = torch.cat([(ours[name] - theirs[name]).flatten() for name in start]).norm()
    assert error < tolerance * torch.cat([(start[name] - theirs[name]).flatten() for name in start]).norm()


@pytest.mark.parametrize("key", TEXT_MODELS)
@pytest.mark.parametrize(("precision", "tolerance"), [(FP16, 0.02), (["precision=fp32"], 0.001)], ids=["fp16", "fp32"])
def test_padded_text_trains_as_on_the_cpu(gpus, key, precision, tolerance):
    arguments = *uneven_text(key), "optimizer={sgd: {lr: 0.01}}"
    fit_text(*arguments, "run_name=start", "lr=0")
    fit_text(*arguments)
    fit_text(*arguments, *GPU, *precision, "run_name=b")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=tolerance / 4)
    assert_same_updates(tolerance)


@pytest.mark.parametrize(
    "extra", ["gradient_checkpointing=true", "lora={rank: 4}", "algorithms={alibi: {train_sequence_length_scaling: 1}}"]
)
def test_it_does_so_with_recomputing_adapters_and_alibi(gpus, extra):
    arguments = *uneven_text("gpt2" if "alibi" in extra else "llama"), "optimizer={sgd: {lr: 0.01}}", extra
    fit_text(*arguments, "run_name=start", "lr=0")
    fit_text(*arguments)
    fit_text(*arguments, *GPU, *FP16, "run_name=b")
    assert_same_updates(0.02)


@pytest.mark.parametrize("family", ["gemma2", "gemma3_text", "phi3"])
def test_it_does_so_with_windows_soft_caps_and_partial_rope(gpus, family):
    tiny_decoder(family)
    write_records("t.jsonl", [{"prompt": text[:5], "completion": text} for text in sentences(40, most=7)])
    arguments = "model={from_pretrained: base}", {"text": {"path": "t.jsonl"}}, "optimizer={sgd: {lr: 0.01}}"
    fit_text(*arguments, "run_name=start", "lr=0")
    fit_text(*arguments)
    fit_text(*arguments, *GPU, *FP16, "run_name=b")
    assert_same_updates(0.02)


def test_a_sliding_window_goes_through_flash_attention(simulated):
    tiny_decoder("mistral")
    write_records("t.jsonl", [{"prompt": text[:5], "completion": text} for text in sentences(40, most=7)])
    arguments = "model={from_pretrained: base}", {"text": {"path": "t.jsonl"}}, "--bf16", "max_duration=1ba"
    assert launches(operators_of(fit_text, *arguments))["_flash_attention_forward"] == 2


def test_a_resume_with_dropout_in_attention_is_exact(gpus):
    arguments = *uneven_text("bert_classification", attention_probs_dropout_prob=0.3, hidden_dropout_prob=0.3), *GPU
    fit_text(*arguments, "--bf16", "run_name=b")
    fit_text(*arguments, "--bf16", "--pause-at=1ba", code=75)
    fit_text(*arguments, "--bf16", "--resume")
    assert column("a", "loss/train") == column("b", "loss/train")
    torch.testing.assert_close(stored_weights(), stored_weights("b/checkpoints/latest-rank0"), rtol=0, atol=0)


@pytest.mark.parametrize("key", ["gpt2", "llama", "bert_classification"])
def test_padded_text_goes_through_flash_attention_and_a_layer_uploads_nothing(simulated, key):
    layers = "n_layer" if key == "gpt2" else "num_hidden_layers"
    uploads = []
    for depth in (1, 3):
        lines = operators_of(fit_text, *uneven_text(key, **{layers: depth}), "--bf16", "max_duration=1ba")
        step = launches(lines)
        assert step["_flash_attention_forward"] == step["_flash_attention_backward"] == depth
        # Padding comes back only at the end: for BERT, in the last attention's output and in its residual.
        assert step["index_copy_"] == (2 if key == "bert_classification" else 1)
        assert step["cos"] == (key == "llama")
        uploads.append(lines.count("aten::copy_ Long Long") + lines.count("aten::copy_ Int Int"))
    assert uploads[0] == uploads[1]


@pytest.mark.parametrize(("precision", "major"), [("fp32", "8"), ("amp", "7")])
def test_grouped_queries_never_fall_to_the_kernel_that_holds_all_scores(simulated, monkeypatch, precision, major):
    monkeypatch.setenv("SIMULATED_GPU_MAJOR", major)
    step = launches(operators_of(fit_text, *uneven_text("llama"), f"precision={precision}", "max_duration=1ba"))
    assert step["_scaled_dot_product_efficient_attention"] == 2
    assert step["bmm"] == 0


def test_text_is_padded_to_a_few_lengths(simulated):
    model, data = uneven_text("gpt2")
    lines = operators_of(fit_text, model, data, "precision=fp32", "max_duration=1ep", "train_batch_size=1")
    lengths = {line for line in lines if line.startswith("length ")}
    assert {int(line.split()[-1]) for line in lengths} in ({16}, {16, 32})


def test_a_frozen_weight_is_cast_once_and_an_input_once_for_all_its_readers(simulated):
    def casts(depth):
        arguments = *uneven_text("llama", num_hidden_layers=depth), "--bf16", "lora={rank: 4, targets: [q_proj]}"
        short, long = (operators_of(fit_text, *arguments, f"max_duration={steps}ba") for steps in (1, 2))
        return long.count("aten::copy_ BFloat16 Float") - short.count("aten::copy_ BFloat16 Float")

    # Forward: the inputs of attention and of the MLP, and the adapter's two matrices. Backward: the two residuals.
    assert casts(3) - casts(2) == 6


@pytest.mark.parametrize(
    "average",
    [
        "ema: {half_life: 5ba}",
        "ema: {half_life: 5ba, train_with_ema_weights: true}",
        "swa: {swa_start: 0ep, swa_end: 4ep, update_interval: 1ba}",
    ],
)
def test_a_layer_that_is_frozen_later_follows_an_average_that_is_written_into_it(gpus, average):
    freezing = f"algorithms={{layer_freezing: {{freeze_start: 0, freeze_level: 0.9}}, {average}}}"
    settings = "model={mlp: {hidden: [16, 16]}}", "optimizer={sgd: {lr: 0.1}}", "max_duration=5ep", freezing
    fit(*settings)
    result = fit(*settings, *GPU, *FP16, "run_name=b").result
    assert trainctl("eval", "b/checkpoints/latest-rank0").result["metrics"].items() <= result["metrics"].items()
    for key in ("loss/train", "metrics/eval/CrossEntropy"):
        assert column("b", key) == pytest.approx(column("a", key), rel=5e-3)


@pytest.mark.parametrize(
    "setting",
    ["algorithms=[ema]", "optimizer={rmsprop: {lr: 0.001, momentum: 0.9, centered: true}}", "grad_accum=auto"],
)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_work_on_all_tensors_takes_as_many_launches_for_a_deeper_model(simulated, setting, precision):
    def extra_launches(depth):
        model = f"model={{layers: [{depth * BLOCK} global_avg_pool, linear: outputs]}}", "val_dataset=None"
        return step_of(fit, *model, setting, f"precision={precision}").total() - step_of(fit, *model, "--bf16").total()

    assert extra_launches(1) == extra_launches(3)


@pytest.mark.parametrize("more", [{}, {"momentum": 0.9, "centered": True, "weight_decay": 0.1}])
def test_rmsprop_skips_the_steps_that_the_cpu_skips(gpus, more):
    optimizer = f"optimizer={json.dumps({'rmsprop': {'lr': 0.001} | more})}"
    settings = (
        "dropout=0",
        optimizer,
        "grad_clip_norm=0.1",
        "precision=fp16",
        "deepspeed={fp16: {initial_scale_power: 22}}",
    )
    fit(*settings)
    fit(*settings, *GPU, "run_name=b")
    assert column("b", "trainer/skipped_steps")[-1] > 0
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=1e-2)


def test_dropout_is_one_launch_each_way(simulated):
    dropping, plain = (step_of(fit, f"dropout={rate}", "val_dataset=None") for rate in (0.5, 0))
    assert dropping - plain == {"native_dropout": 1, "native_dropout_backward": 1}


def test_cudnn_times_only_the_full_size_under_progressive_resizing(simulated):
    plain, resizing = (
        operators_of(fit, CONVOLUTIONS, *more).count("wait cudnn")
        for more in ([], ["algorithms=[progressive_resizing]"])
    )
    assert resizing == plain > 0


def test_pinning_a_batch_starts_no_threads(simulated):
    Path("count.sh").write_text("grep Threads /proc/$PPID/status > threads")
    probe = "callbacks={command: {args: [sh, count.sh], events: [epoch_end]}}"

    def threads(pins):
        loading = f"dataloader={{num_workers: 2, pin_memory: {pins}}}", "train_batch_size=700", "num_threads=4"
        fit(probe, *loading, "device=gpu", "val_dataset=None", "save_folder=None", f"run_name=pins_{pins}")
        return Path("threads").read_text()

    assert threads("true") == threads("false")


def test_tf32_is_off_unless_it_is_allowed(simulated):
    for more, expected in [([], set()), (["allow_tf32=true"], {"addmm", "convolution"})]:
        lines = operators_of(fit, CONVOLUTIONS, "max_duration=1ba", *more)
        assert set(launches(line for line in lines if line.endswith("TF32"))) == expected


@pytest.mark.parametrize(
    ("majors", "more", "expected"),
    [
        ("8,8", [], "bf16"),
        ("7,7", [], "fp16"),
        ("8,7", ["-n", "2"], "fp16"),
        ("8,8", ["deepspeed={fp16: {enabled: true}}"], "fp16"),
        ("8,8", ["deepspeed={bf16: {enabled: true}}"], "bf16"),
    ],
)
def test_amp_is_bf16_where_every_gpu_has_it(simulated, majors, more, expected):
    ran = fit("device=gpu", "precision=amp", "max_duration=2ba", *more, env={"SIMULATED_GPU_MAJOR": majors})
    assert f"1 GPU, {expected}, " in ran.err
    assert bool(column("a", "trainer/loss_scale")) == (expected == "fp16")


@pytest.mark.parametrize(
    "more", [[], ["train_batch_size=5", "grad_accum=2", "max_duration=6ba"]], ids=["even", "padding"]
)
def test_synchronised_batch_norm_is_fused_and_gives_the_cpus_weights(simulated, more):
    arguments = CONVOLUTIONS, "sync_batch_norm=true", "optimizer={sgd: {lr: 0.1}}", "max_duration=3ba", *more, "-n", "2"
    fit(*arguments)
    step = launches(operators_of(fit, *arguments, "run_name=b"))
    assert step["batch_norm_elemt"] == step["batch_norm_backward_reduce"] > 0
    torch.testing.assert_close(stored_weights("b/checkpoints/latest-rank0"), stored_weights(), rtol=1e-4, atol=1e-5)


def test_predict_and_generate_give_the_cpus_answers(gpus):
    fit_text(*uneven_text("bert_classification"))
    on_cpu = probabilities("t.jsonl")
    np.testing.assert_allclose(probabilities("t.jsonl", "--device=gpu"), on_cpu, atol=1e-4)
    np.testing.assert_allclose(probabilities("t.jsonl", "--device=gpu", "--batch_size=1"), on_cpu, atol=1e-4)

    fit_text(*uneven_text("llama"), "run_name=b")
    command = "generate", "b", "--prompt=the quick", "--temperature=0", "--max_new_tokens=50"
    assert trainctl(*command, "--device=gpu").out == trainctl(*command, "--device=cpu").out


def test_a_table_of_values_is_predicted_in_its_own_units(gpus):
    Path("t.csv").write_text("x,kind,y\n" + "".join(f"{row},{'ab'[row % 2]},{1000 + 7.5 * row}\n" for row in range(60)))
    fit("train_dataset={table: {path: t.csv, target: y}}", "val_dataset=None", "train_batch_size=10", *GPU)
    answers = [trainctl("predict", "a", "t.csv", f"--device={device}").out.split()[1:] for device in ("gpu", "cpu")]
    np.testing.assert_allclose(*np.array(answers, float), rtol=1e-4)


@pytest.mark.parametrize(
    "command", [["eval"], ["predict", "t.txt"], ["generate", "--max_new_tokens=3"]], ids=lambda c: c[0]
)
def test_a_checkpoint_is_used_where_it_was_trained_if_that_is_possible(simulated, command):
    def uses_gpu(run, *more, gpus=2, code=0):
        Path("operators").unlink(missing_ok=True)
        env = {"SIMULATED_GPU_LOG": "operators", "SIMULATED_GPU_COUNT": str(gpus)}
        trainctl(command[0], run, *command[1:], *more, env=env, code=code)
        return Path("operators").exists()

    Path("t.txt").write_text("the quick\nfive wizards box\n")
    arguments = *uneven_text("gpt2"), "val_fraction=0.2"
    fit_text(*arguments, "device=gpu", "precision=amp")
    fit_text(*arguments, "run_name=b")
    assert uses_gpu(LATEST)
    assert not uses_gpu(LATEST, gpus=0)
    assert not uses_gpu(LATEST, "--device", "cpu")
    assert not uses_gpu(LATEST, "--device", "gpu", gpus=0, code=5)
    assert not uses_gpu("b")
    assert uses_gpu("b", "--device", "gpu")
