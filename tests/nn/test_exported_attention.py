"""Attention in an exported graph runs in the tuned kernel, and trains as it does in PyTorch."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from export_model import export_model
from exported_models import EXPORTED
from following import assert_follows, fit_in_order

POSITIONS, HEADS, WIDTH = 19, 2, 16


class Attending(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.qkv, self.head = nn.Linear(5, 3 * HEADS * WIDTH), nn.Linear(HEADS * WIDTH, 4)
        self.bias = nn.Parameter(torch.randn(HEADS, POSITIONS, POSITIONS))
        self.attend = attend

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, WIDTH)).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = self.attend(q, k, v, x[:, :, 0], self.bias)
        return 10 * self.head(mixed.transpose(1, 2).flatten(2).mean(1))


def padding(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v, (x > 0)[:, None, None].expand(-1, 1, POSITIONS, -1))


def queries_without_keys(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v, (x[:, :, None] > x[:, None] + 1)[:, None])


def lowest_number(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v, (x > 1)[:, None, None] * torch.finfo(x.dtype).min)


def fixed_bias(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v, bias.detach().tanh())


def learnt_bias(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v, 10 * bias)


def grouped_queries(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k[:, :1], v[:, 1:], is_causal=True, enable_gqa=True)


def views_in_another_order(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, v, k)


def detached_values(q, k, v, x, bias):
    return F.scaled_dot_product_attention(q, k, v.detach())


@pytest.mark.parametrize(
    "attend",
    [
        padding,
        queries_without_keys,
        lowest_number,
        fixed_bias,
        learnt_bias,
        grouped_queries,
        views_in_another_order,
        detached_values,
    ],
)
def test_attention_follows_pytorch_and_is_tuned_unless_its_mask_is_learnt(attend):
    torch.manual_seed(0)
    model, inputs, targets = Attending(attend), [torch.randn(40, POSITIONS, 5)], torch.arange(40) % 4
    export_model(model, inputs, "m.pt2")
    fit_in_order(inputs, targets, EXPORTED, "--profile")
    assert_follows(model, inputs, targets)
    traces = next(Path().rglob("node0.json")).read_text()
    assert "scaled_dot_product_attention" in traces
    assert ("trainctl::attention_backward" in traces) == (attend is not learnt_bias)
