"""Comparing image models with those of timm and torchvision."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from support import LATEST, probabilities, trainctl


def samples(side, channels=3, count=40):
    torch.manual_seed(0)
    return torch.randn(count, channels, side, side), torch.arange(count) % 5


def save(model, folder="base"):
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1 or name == "cls_token":
            parameter.data += 0.1 * torch.randn_like(parameter)
    Path(folder).mkdir()
    save_file(model.state_dict(), f"{folder}/model.safetensors")
    return model


def calibrated(model, inputs):
    """With the inputs' own statistics in its batch norms, so that every layer shows in the output."""
    torch.optim.swa_utils.update_bn([inputs], model)
    assert model.eval()(inputs).std(0).min() > 0.01
    return model


def assert_predicts_as(model, inputs):
    with torch.no_grad():
        assert np.log(probabilities("t.npz")) == pytest.approx(model.eval()(inputs).log_softmax(-1).numpy(), abs=1e-3)


def opened_by_timm():
    trainctl("export", LATEST, "-o", "out", "--overwrite")
    return timm.create_model("local-dir:out", pretrained=True)
