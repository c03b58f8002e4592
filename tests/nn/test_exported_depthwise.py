"""Depthwise convolutions in an exported graph run in the tuned kernel, and train as they do in PyTorch."""

from pathlib import Path

import pytest
import torch
from torch import nn

from export_model import export_model
from exported_models import EXPORTED
from following import assert_follows, fit_in_order


@pytest.mark.parametrize(
    ("activation", "fused"),
    [(nn.SiLU(inplace=True), "silu"), (nn.ReLU6(inplace=True), "relu6"), (nn.Hardswish(), "hardswish")],
)
def test_a_separable_block_follows_pytorch_in_tuned_kernels(activation, fused):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 6, 1),
        nn.Conv2d(6, 6, 3, stride=2, padding=2, dilation=2, groups=6, bias=False),
        nn.BatchNorm2d(6),
        activation,
        nn.Conv2d(6, 6, 5, padding=2, groups=6),
        nn.Flatten(),
        nn.Linear(6 * 5 * 5, 4),
    )
    inputs, targets = [torch.randn(40, 3, 9, 9)], torch.arange(40) % 4
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "--profile")
    assert_follows(model, inputs, targets)
    traces = next(Path().rglob("node0.json")).read_text()
    assert f"batch_norm + {fused}" in traces
    assert "aten::conv" not in traces
