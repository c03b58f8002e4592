"""A batch norm that is not trained acts as PyTorch's does in eval(), and keeps its statistics."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from export_model import export_model
from following import assert_follows, cross_entropy, fit_in_order
from forgery import forge
from support import LATEST

LAYERS = (
    "model={layers: [conv2d: 4, batch_norm, relu, conv2d: 4, batch_norm, relu, global_avg_pool, linear: outputs]}",
    "load_path=start.safetensors",
)
EXPORTED = ("model={exported: {path: m.pt2}}",)


def network(norm=lambda: nn.BatchNorm2d(4)):
    torch.manual_seed(0)
    first = nn.Conv2d(3, 4, 3, padding=1), norm(), nn.ReLU()
    second = nn.Conv2d(4, 4, 3, padding=1), norm(), nn.ReLU()
    model = nn.Sequential(*first, *second, nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Linear(4, 3))
    for index in (1, 4):
        model[index].running_mean.normal_(std=0.2)
        model[index].running_var.uniform_(0.5, 2)
    save_file(model.state_dict(), "start.safetensors")
    return model, [torch.randn(80, 3, 5, 5)], torch.randint(3, (80,))


def assert_follows_with_frozen(model, inputs, targets, frozen):
    for index in frozen:
        model[index].requires_grad_(False)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items() if int(name[0]) in frozen}

    def loss_of(model, batch, wanted):
        for index in frozen:
            model[index].eval()
        return cross_entropy(model, batch, wanted)

    assert_follows(model, inputs, targets, loss_of, lr=0.1)
    assert all(torch.equal(model.state_dict()[name], tensor) for name, tensor in before.items())


@pytest.mark.parametrize(
    ("frozen", "settings"),
    [
        ([0, 1], []),
        ([4], []),
        ([1, 4], ["algorithms={ghost_batchnorm: {ghost_batch_size: 4}}"]),
        ([1], ["-n", 2, "sync_batch_norm=true"]),
    ],
    ids=["first layers", "behind a trained layer", "ghost", "synchronised"],
)
def test_freeze_keeps_the_statistics_of_the_norms_that_it_names(frozen, settings):
    model, inputs, targets = network()
    fit_in_order(inputs, targets, *LAYERS, f"freeze={frozen}", *settings, lr=0.1)
    assert_follows_with_frozen(model, inputs, targets, frozen)


NORMS = {
    "lifted": lambda: nn.BatchNorm2d(4),
    "without weights": lambda: nn.BatchNorm2d(4, affine=False),
    "instance": lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
}


@pytest.mark.parametrize("kind", NORMS)
def test_freeze_keeps_the_statistics_in_an_exported_graph(kind):
    model, inputs, targets = network(NORMS[kind])
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, *EXPORTED, "freeze=['[01]']", lr=0.1)
    assert_follows_with_frozen(model, inputs, targets, [0, 1])


def moved_norms(model):
    stored = load_file(LATEST)
    return [i for i in (1, 4) if not torch.equal(stored[f"model.{i}.running_mean"], model[i].running_mean)]


@pytest.mark.parametrize("source", [LAYERS, EXPORTED], ids=["layers", "exported"])
def test_lora_keeps_the_statistics_of_the_norms_that_it_does_not_train(source):
    model, inputs, targets = network()
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, *source, "lora={rank: 2, also_train: [4, 7]}")
    assert moved_norms(model) == [4]


@pytest.mark.parametrize("setting", ["freeze=['1.bias']", "param_groups=[{params: '1', lr: 0}]"])
def test_statistics_move_in_a_norm_that_is_partly_frozen_or_has_no_rate(setting):
    model, inputs, targets = network()
    fit_in_order(inputs, targets, *LAYERS, setting)
    assert moved_norms(model) == [1, 4]


def test_layer_freezing_lets_statistics_move_as_composers_does():
    _, inputs, targets = network()
    settings = *LAYERS, "algorithms={layer_freezing: {freeze_start: 0}}", "max_duration=4ep"
    fit_in_order(inputs, targets, *settings, "--pause-at=3ep", code=75)
    paused = load_file(LATEST)
    fit_in_order(inputs, targets, *settings, "--resume")
    assert torch.equal(load_file(LATEST)["model.1.weight"], paused["model.1.weight"])
    assert load_file(LATEST)["model.1.num_batches_tracked"] == 40


def test_a_resumed_run_keeps_the_statistics_only_if_it_began_so():
    model, inputs, targets = network()
    settings = *LAYERS, "freeze=[0, 1]"
    fit_in_order(inputs, targets, *settings, "--pause-at=3ba", code=75)
    fit_in_order(inputs, targets, *settings, "--resume", "--pause-at=4ba", code=75)
    assert moved_norms(model) == [4]

    forge(tensors={"asset.frozen_statistics.json": None})  # Release 1 wrote none.
    Path("forged").replace(Path(LATEST).resolve())
    fit_in_order(inputs, targets, *settings, "--resume", "--pause-at=6ba", code=75)
    fit_in_order(inputs, targets, *settings, "--resume")
    for batch in inputs[0][32:].split(8):
        model[:2](batch)
    np.testing.assert_allclose(load_file(LATEST)["model.1.running_mean"], model[1].running_mean, atol=1e-6)
