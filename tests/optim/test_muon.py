"""`muon` against `torch.optim.Muon`, and what it leaves to AdamW."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from exported_models import Encoder
from following import STEPS, fit_in_order
from language import fit_text, from_config, pretrained, sentences, stored_weights, tiny, windows, write_records
from precision_runs import OVERFLOWING
from ranks import PIPELINE, ZERO_1, ZERO_2
from support import LATEST, QUICKSTART, assert_same_run, column, fit, resolved, tensors, trainctl

DEEP = "model={mlp: {hidden: [32, 48, 16]}}"
MUON = "optimizer=muon"
NET = "model={layers: [linear: 24, tanh, linear: 12, tanh, linear: 12, tanh, linear]}"


def muon(**settings):
    return f"optimizer={json.dumps({'muon': settings})}"


def optimizers_in_pytorch(model, hidden, adamw_lr_ratio=0.1, adamw_betas=(0.9, 0.95), **settings):
    settings = {"lr": 0.02, "weight_decay": 0.1} | settings
    others = [parameter for parameter in model.parameters() if not any(parameter is matrix for matrix in hidden)]
    adamw = torch.optim.AdamW(others, settings["lr"] * adamw_lr_ratio, adamw_betas, 1e-8, settings["weight_decay"])
    return torch.optim.Muon(hidden, **settings), adamw


def assert_moved_alike(model, start, weights, tolerance=0.08):
    """bfloat16 turns another order of summing into a few percent of the distance moved."""
    for name, expected in model.named_parameters():
        assert (weights[name] - expected).norm() <= tolerance * (start[name] - expected).norm(), name


def copy_of(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def dense_network():
    """Its hidden matrices are tall, wide and square."""
    torch.manual_seed(0)
    layers = nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 5)
    model = nn.Sequential(*layers)
    save_file(model.state_dict(), "start.safetensors")
    inputs = torch.randn(64 * STEPS, 6)
    return model, inputs, inputs[:, :5].argmax(1)


def assert_follows_optimizers(model, inputs, targets, optimizers, clip=None, schedule=lambda step: 1):
    start = copy_of(model)
    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimizer, schedule) for optimizer in optimizers]
    losses = []
    for batch, wanted in zip(inputs.chunk(STEPS), targets.chunk(STEPS), strict=True):
        model.zero_grad()
        loss = F.cross_entropy(model(batch), wanted)
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        for stepper in (*optimizers, *schedulers):
            stepper.step()
        losses.append(loss.item())
    assert column("a", "loss/train") == pytest.approx(losses, rel=2e-3)
    assert_moved_alike(model, start, stored_weights())


def fit_dense(inputs, targets, *arguments):
    return fit_in_order([inputs], targets, NET, "load_path=start.safetensors", *arguments)


def trained_by_muon():
    """The parameters whose state has no count of steps, which AdamW would keep."""
    slots = {name.removeprefix("optimizer.") for name in load_file(LATEST) if name.startswith("optimizer.")}
    return {slot.rsplit(".", 1)[0] for slot in slots} - {slot.removesuffix(".step") for slot in slots}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nesterov": False, "momentum": 0.6, "weight_decay": 2},
        {"ns_coefficients": [2, -1.5, 0.5], "ns_steps": 3},
        {"eps": 1},
        {"adjust_lr_fn": "match_rms_adamw", "lr": 0.01, "adamw_lr_ratio": 0.5, "adamw_betas": [0.5, 0.8]},
    ],
    ids=lambda settings: next(iter(settings), "defaults"),
)
def test_muon_takes_pytorchs_steps(settings):
    model, inputs, targets = dense_network()
    fit_dense(inputs, targets, muon(**{"lr": 0.02} | settings))
    optimizers = optimizers_in_pytorch(model, [model[index].weight for index in (0, 2, 4)], **settings)
    assert_follows_optimizers(model, inputs, targets, optimizers)


def test_clipping_and_schedulers_reach_both_parts():
    model, inputs, targets = dense_network()
    # Muon is blind to the gradient's size, unless its norm is below eps.
    fit_dense(inputs, targets, muon(lr=0.02, eps=0.01), "grad_clip_norm=0.02", "schedulers={linear_decay: {}}")
    optimizers = optimizers_in_pytorch(model, [model[index].weight for index in (0, 2, 4)], eps=0.01)
    assert_follows_optimizers(model, inputs, targets, optimizers, clip=0.02, schedule=lambda step: 1 - step / STEPS)


def test_each_group_follows_the_optimizer_that_it_names():
    model, inputs, targets = dense_network()
    groups = [
        {"params": "6.weight", "optimizer": {"muon": {"lr": 0.005}}},
        {"params": "2", "optimizer": {"rmsprop": {"lr": 0.002}}},
        {"params": "4", "lr": 0.04, "weight_decay": 0},
    ]
    fit_dense(inputs, targets, muon(lr=0.02), f"param_groups={json.dumps(groups)}", "callbacks=lr_monitor")
    optimizers = (
        torch.optim.Muon([model[6].weight], 0.005),
        torch.optim.RMSprop(model[2].parameters(), 0.002),
        *optimizers_in_pytorch(model[4], [model[4].weight], lr=0.04, weight_decay=0),
        *optimizers_in_pytorch(nn.ParameterList([*model[0].parameters(), model[6].bias]), [model[0].weight]),
    )
    assert_follows_optimizers(model, inputs, targets, optimizers)
    rates = [column("a", f"lr-Muon/group{group}")[0] for group in range(4)]
    assert rates == pytest.approx([0.02, 0.005, 0.002, 0.04])


class FlatConvolution(nn.Module):
    def __init__(self, convolution):
        super().__init__()
        self.shape = convolution.weight.shape
        self.weight, self.bias = nn.Parameter(convolution.weight.detach().flatten(1)), convolution.bias

    def forward(self, images):
        return F.conv2d(images, self.weight.view(self.shape), self.bias)


def test_a_convolution_is_a_matrix_with_a_row_for_each_filter():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 2, 2), nn.Tanh(), nn.Conv2d(2, 16, 2), nn.Conv2d(16, 16, 2, groups=16), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(16, 3))
    inputs, targets = torch.randn(32, 3, 4, 4), torch.arange(32) % 3
    export_model(model, (inputs[:2],), "m.pt2")
    fit_in_order([inputs], targets, "model={exported: {path: m.pt2}}", muon(lr=0.02), "train_batch_size=32")
    assert trained_by_muon() == {"2.weight"}

    model[2] = FlatConvolution(model[2])
    start = copy_of(model)
    F.cross_entropy(model(inputs), targets).backward()
    for optimizer in optimizers_in_pytorch(model, [model[2].weight]):
        optimizer.step()
    weights = stored_weights()
    assert_moved_alike(model, start, weights | {"2.weight": weights["2.weight"].flatten(1)})


def test_gpt2s_transposed_weights_move_as_those_of_linear_layers():
    model, tokenizer = tiny("gpt2")
    text = " ".join(sentences(60))
    Path("t.txt").write_text(text)
    fit_text(pretrained("gpt2"), {"text": {"path": "t.txt", "seq_len": 32}}, muon(lr=0.02), "max_duration=1ba")

    start = copy_of(model)
    model(**windows(tokenizer(text).input_ids, 32)[0]).loss.backward()
    weights = stored_weights()
    for name, parameter in model.transformer.h.named_parameters("transformer.h"):
        if parameter.ndim == 2:
            linear = nn.Parameter(parameter.detach().T.clone())
            linear.grad = parameter.grad.T
            torch.optim.Muon([linear], 0.02).step()
            assert (weights[name] - linear.T).norm() < 0.1 * (start[name] - linear.T).norm(), name


@pytest.mark.parametrize(
    ("model", "more", "inside"),
    [
        (from_config("gpt2"), [], "transformer.h."),
        (from_config("llama", tie_word_embeddings=False), [], "model.layers."),
        (from_config("gpt2"), ["lora={rank: 2, on_random_weights: true}"], ".lora_"),
    ],
    ids=["tied head", "own head", "lora"],
)
def test_a_language_model_has_muon_for_the_matrices_of_its_blocks(model, more, inside):
    write_records("t.jsonl", [{"text": text} for text in sentences(20)])
    fit_text(model, {"text": {"path": "t.jsonl", "tokenizer": "bytes", "seq_len": 8}}, MUON, *more)
    expected = {name for name, tensor in stored_weights().items() if tensor.ndim == 2 and inside in name}
    assert expected and trained_by_muon() == expected


def test_an_exported_model_has_adamw_for_its_embedding_and_its_head():
    model = Encoder()
    inputs = [torch.randint(20, (80, 7)), torch.zeros(80, 7, dtype=torch.bool)]
    export_model(model, tuple(tensor[:2] for tensor in inputs), "m.pt2")
    fit_in_order(inputs, torch.arange(80) % 4, "model={exported: {path: m.pt2}}", muon(lr=0.02))
    assert trained_by_muon() == {name for name, tensor in model.encoder.named_parameters("encoder") if tensor.ndim == 2}


def test_a_resnet_has_adamw_for_its_first_and_last_layers():
    fit("model={resnet_cifar: {model_name: resnet_20}}", MUON, "max_duration=1ba", "val_dataset=None")
    matrices = {name for name, tensor in stored_weights().items() if tensor.ndim > 1}
    assert matrices - trained_by_muon() == {"conv.weight", "fc.weight"}


def test_muon_learns_with_its_defaults_and_says_what_it_leaves_to_adamw():
    ran = trainctl("fit", QUICKSTART, MUON)
    # 64 * 128 + 128 * 64, and 128 + 64 + 64 * 10 + 10.
    assert "optimizers: muon for 16,384 parameters in 2 tensors; adamw for 842 parameters in 4 tensors" in ran.err
    assert ran.result["metrics"]["metrics/eval/Accuracy"] > 0.96


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({}, [0.02, 0.002]),
        ({"lr": 0.05}, [0.05, 0.005]),
        ({"lr": 0.005}, [0.005, 0.002]),
        ({"lr": 0.001}, [0.001, 0.001]),
        ({"adjust_lr_fn": "match_rms_adamw"}, [0.001, 0.001]),
        ({"adjust_lr_fn": "match_rms_adamw", "lr": 0.01}, [0.01, 0.01]),
    ],
)
def test_the_default_rates_are_the_manuals(settings, rates):
    chosen = resolved("small.yaml", muon(**settings))["optimizer"]["muon"]
    lr = float(chosen["lr"])
    assert [lr, lr * chosen["adamw_lr_ratio"]] == pytest.approx(rates)


@pytest.mark.parametrize("layout", [[], ["-n", 2, ZERO_1], ["-n", 2, ZERO_2], OVERFLOWING])
def test_a_resume_is_exact(layout):
    run = DEEP, MUON, *layout, "max_duration=12ba", "validate_every_n_batches=7"
    fit(*run)
    fit(*run, "run_name=b", "--pause-at", "7ba", code=75)
    fit(*run, "run_name=b", "--resume")
    assert_same_run("a", "b")
    for shard in Path("a/checkpoints").glob("*-ba12-rank*"):
        assert tensors(shard) == tensors(Path("b/checkpoints", shard.name))


def test_a_run_goes_on_in_any_other_layout():
    run = DEEP, MUON, "max_duration=12ba"
    fit(*run)
    for layout, stop in [(["-n", 2, ZERO_2], 3), (["-n", 2, PIPELINE], 6), (["-n", 3, ZERO_1], 9)]:
        fit(*run, *layout, "run_name=b", "--resume", "--pause-at", f"{stop}ba", code=75)
    fit(*run, "run_name=b", "--resume")
    assert column("b", "loss/train") == pytest.approx(column("a", "loss/train"), rel=2e-3)
    ours, theirs = load_file("b/checkpoints/latest-rank0"), load_file(LATEST)
    for name in (name for name in theirs if name.endswith("momentum_buffer")):
        assert (ours[name] - theirs[name]).norm() < 0.05 * theirs[name].norm(), name


def test_a_step_that_fp16_skips_changes_nothing():
    fit(DEEP, "optimizer={sgd: {lr: 0}}", "max_duration=1ba", "run_name=start")
    fit(DEEP, MUON, "precision=fp16", "deepspeed={fp16: {initial_scale_power: 30}}", "max_duration=2ba")
    assert column("a", "trainer/skipped_steps")[-1] == 2
    torch.testing.assert_close(stored_weights(), stored_weights("start/checkpoints/latest-rank0"), rtol=0, atol=0)
    assert not any(tensor.any() for name, tensor in load_file(LATEST).items() if name.startswith("optimizer."))


@pytest.mark.parametrize("layout", [[], ["-n", 2, ZERO_1]])
def test_a_group_cannot_change_to_muon_in_mid_run(layout):
    run = DEEP, *layout, "--resume"
    group = "param_groups=[{params: '*.weight', optimizer: {%s}}]"
    fit(*run, group % "sgd: {lr: 0.1, momentum: 0.9}", "--pause-at", "2ba", code=75)
    assert "keeps other state" in fit(*run, group % "muon: {}", code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([muon(ns_coefficients=[1, 2])], "ns_coefficients: takes three numbers, not 2"),
        ([muon(adamw_betas=[0.9])], "adamw_betas: takes two numbers, not 1"),
        (["param_groups=[{params: fc1, optimizer: muon, lr: 1}]"], "move this key under optimizer.muon"),
        (["--lr=0", "param_groups=[{params: fc1, optimizer: muon}]"], "a group's rate follows the optimizer's"),
        ([MUON, "load_path=start.safetensors"], "optimizer.muon.lr: missing, and the default of 0.02 suits only"),
        (["param_groups=[{params: fc1, optimizer: muon}]", "load_path=start.safetensors"], "try {adjust_lr_fn: match"),
    ],
)
def test_a_bad_setting_is_refused_with_its_remedy(arguments, message):
    dense_network()
    assert message in fit(*arguments, code=2).err
