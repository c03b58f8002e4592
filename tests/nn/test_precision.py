"""bf16 and fp16, against PyTorch's own autocast and loss scaler."""

import math
import re

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from following import STEPS, fit_in_order
from language import fit_text, from_config, sentences, stored_weights, write_records
from precision_runs import LAYERS, OVERFLOWING
from ranks import PIPELINE, ZERO_1, ZERO_2
from support import LATEST, assert_same_run, column, fit, records, resolved, tensors, trainctl


def network():
    torch.manual_seed(0)
    first = nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*first, nn.Linear(144, 16), nn.GELU(), nn.Linear(16, 3))


def images():
    return torch.randn(80, 1, 6, 6), torch.arange(80) % 3


def steps_in_pytorch(model, inputs, targets, dtype, optimizer, clip=None):
    scaler = torch.amp.GradScaler("cpu", 2.0**22, growth_interval=3, enabled=dtype == torch.float16)
    losses, scales = [], []
    for x, y in zip(inputs.chunk(STEPS), targets.chunk(STEPS), strict=True):
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype):
            loss = F.cross_entropy(model(x), y)
        losses.append(loss.item())
        scales.append(scaler.get_scale())
        scaler.scale(loss).backward()
        if clip:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        scaler.step(optimizer)
        scaler.update()
    return losses, scales


def types_shown(*arguments):
    """Each layer's kind, with the type of its output."""
    rows = re.findall(r"^\S+ +(\S.*?) +\[[\d, ]+\] ?(\w+16)?", fit(*arguments, "--dry-run").err, re.MULTILINE)
    return {kind: dtype or "fp32" for kind, dtype in rows}


@pytest.mark.parametrize("is_exported", [False, True])
def test_bf16_gives_the_losses_of_pytorchs_autocast_and_not_those_of_fp32(is_exported):
    model, (inputs, targets) = network(), images()
    for layer in model[0], model[4], model[6]:
        layer.bias.data = layer.bias.bfloat16().float()  # PyTorch rounds biases, and the tuned kernels do not.
    save_file(model.state_dict(), "start.safetensors")
    export_model(model, (inputs[:2],), "m.pt2")
    start = ["model={exported: {path: m.pt2}}"] if is_exported else [LAYERS, "load_path=start.safetensors"]
    fit_in_order([inputs], targets, *start, "--bf16")
    fit_in_order([inputs], targets, *start, "run_name=full")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    expected, _ = steps_in_pytorch(model, inputs, targets, torch.bfloat16, optimizer)
    assert column("a", "loss/train") == pytest.approx(expected, rel=3e-3)
    assert column("a", "loss/train")[0] == pytest.approx(expected[0], rel=1e-6)
    assert column("full", "loss/train")[0] != pytest.approx(expected[0], rel=1e-5)
    assert {tensor.dtype for tensor in stored_weights().values()} == {torch.float32, torch.int64}


def test_fp16_skips_and_scales_as_pytorchs_scaler_does():
    model, (inputs, targets) = network(), images()
    save_file(model.state_dict(), "start.safetensors")
    adam = "optimizer={adam: {lr: 0.01}}", "grad_clip_norm=0.5"
    result = fit_in_order([inputs], targets, LAYERS, "load_path=start.safetensors", *OVERFLOWING, *adam).result
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    losses, scales = steps_in_pytorch(model, inputs, targets, torch.float16, optimizer, 0.5)
    assert column("a", "trainer/loss_scale") == scales
    assert column("a", "loss/train") == pytest.approx(losses, rel=5e-3)

    taken = int(optimizer.state[model[0].weight]["step"])
    assert 0 < taken < STEPS
    assert result["metrics"]["trainer/skipped_steps"] == STEPS - taken
    assert int.from_bytes(tensors(LATEST)["optimizer.0.weight.step"], "little") == taken


@pytest.mark.parametrize("settings", [["--bf16"], OVERFLOWING, [*OVERFLOWING, "algorithms=[sam, agc]", "-n", "2"]])
def test_a_resume_is_exact(settings):
    settings = LAYERS, *settings, "validate_every_n_batches=4"
    fit(*settings, "run_name=b")
    for pause in ("4ba", "16ba"):
        fit(*settings, "--resume", "--pause-at", pause, code=75)
    fit(*settings, "--resume")
    assert_same_run("a", "b")


@pytest.mark.parametrize("layout", ["grad_accum=2", ZERO_1, ZERO_2, PIPELINE])
def test_ranks_agree_on_overflows_and_learn_as_one_process_does(layout):
    fp16 = "deepspeed.fp16={initial_scale_power: 26}"
    settings = "precision=fp16", "dropout=0", "max_duration=60ba"
    fit(*settings, fp16)
    result = fit(*settings, layout, fp16, "run_name=b", "-n", "2").result
    assert 3 < result["metrics"]["trainer/skipped_steps"] < 15
    assert column("b", "loss/train")[:4] == pytest.approx(column("a", "loss/train")[:4], rel=1e-3)
    assert column("b", "metrics/eval/Accuracy")[-1] == pytest.approx(column("a", "metrics/eval/Accuracy")[-1], abs=0.05)


def test_a_batch_that_overflows_forward_is_skipped_and_leaves_batch_norm_sound():
    inputs, targets = images()
    inputs[20] = 1e6
    fit_in_order([inputs], targets, LAYERS, "precision=fp16", "val_dataset=None", "validate_every_n_epochs=0")
    assert [step for step, loss in enumerate(column("a", "loss/train")) if loss is None] == [2]
    assert stored_weights()["1.running_var"].isfinite().all()


def test_the_scale_means_the_same_on_two_ranks_though_samples_have_many_targets():
    data = {"lm": {"use_synthetic": True, "use_masked_lm": False, "max_seq_length": 48}}
    for ranks in (1, 2):
        fit_text(from_config("llama"), data, *OVERFLOWING, "max_duration=12ba", f"run_name=n{ranks}", "-n", ranks)
    assert 0.5 <= column("n2", "trainer/loss_scale")[-1] / column("n1", "trainer/loss_scale")[-1] <= 2


def test_a_loss_that_is_listed_in_fp16_is_still_summed_in_fp32():
    data = {"lm": {"use_synthetic": True, "use_masked_lm": False, "max_seq_length": 48}}
    settings = "precision=fp16", "gaudi_config.autocast_bf16_ops=cross_entropy_loss", "train_batch_size=512"
    fit_text(from_config("llama"), data, *settings, "synthetic_num_unique_samples=512", "max_duration=1ba")
    assert column("a", "loss/train") == pytest.approx([math.log(256)], rel=0.01)


def test_fp16_that_skipping_cannot_save_has_diverged():
    result = fit("precision=fp16", "optimizer={sgd: {lr: 1e9}}", code=4).result
    assert "the loss is not finite, and skipping steps has not helped; use bf16" in result["error"]
    assert column("a", "loss/train")[-4:] == [None] * 4


def test_evaluation_has_the_runs_precision_unless_it_is_given_another():
    loss = "metrics/eval/CrossEntropy"
    trained = fit("--bf16").result["metrics"][loss]
    assert trainctl("eval", LATEST).result["metrics"][loss] == trained
    full = trainctl("eval", LATEST, "precision=fp32").result["metrics"][loss]
    assert full != trained
    assert full == pytest.approx(trained, rel=0.01)


def test_the_flag_takes_no_value():
    assert resolved("--bf16", "small.yaml", "lr=0.5")["precision"] == "bf16"


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_tuned_layers_compute_in_the_lower_type(precision):
    assert set(types_shown(LAYERS, f"precision={precision}").values()) == {precision}


def test_lists_decide_the_types_in_tuned_layers_and_in_exported_graphs():
    policy = "gaudi_config={use_torch_autocast: true, autocast_fp32_ops: [conv2d, gelu], autocast_bf16_ops: [exp]}"
    shown = types_shown(LAYERS, policy)
    assert [shown[kind] for kind in ("conv2d", "batch_norm + relu", "gelu", "linear")] == [*["fp32"] * 3, "bf16"]

    class Exponential(nn.Module):
        def forward(self, x):
            return x.exp()

    layers = nn.Conv2d(1, 1, 3), nn.Flatten(), Exponential(), nn.GELU(), nn.Linear(36, 10)
    export_model(nn.Sequential(*layers), (torch.zeros(2, 1, 8, 8),), "m.pt2")
    shown = types_shown("model={exported: {path: m.pt2}}", policy)
    assert [shown[kind] for kind in ("conv2d", "exp", "gelu", "linear")] == ["fp32", "bf16", "fp32", "bf16"]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("key", ["gpt2", "llama", "bert"])
def test_padded_text_trains_and_recomputing_changes_nothing(key, precision):
    write_records("t.jsonl", [{"prompt": text, "completion": text} for text in sentences(12, most=4)])
    data = {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 48}}
    if key == "bert":
        data = {"lm": {"use_synthetic": True, "use_masked_lm": True, "max_seq_length": 32}}
    fit_text(from_config(key), data, "run_name=full")
    fit_text(from_config(key), data, f"precision={precision}")
    fit_text(from_config(key), data, f"precision={precision}", "gradient_checkpointing=true", "run_name=b")
    assert column("a", "loss/train") != column("full", "loss/train")
    assert column("a", "loss/train") == pytest.approx(column("full", "loss/train"), rel=0.02)
    assert records("b") == records("a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["deepspeed={fp16: {enabled: true}}"], "deepspeed.fp16: disagrees with precision, which is fp32"),
        (["--bf16", "deepspeed={bf16: {enabled: false}}"], "deepspeed.bf16: disagrees"),
        (["precision=fp16", "gaudi_config={use_torch_autocast: true}"], "gaudi_config turns bf16 on"),
    ],
)
def test_keys_that_disagree_are_refused(arguments, message):
    assert message in fit(*arguments, code=2).result["error"]
