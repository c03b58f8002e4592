"""Loads a network that model.py defines."""

from export_folder import export_folder
from model import Model
from torch import nn


def load_network() -> nn.Module:
    from safetensors.torch import load_file

    network: nn.Module = Model()
    network.load_state_dict(load_file(export_folder() / "model.safetensors"))
    return network
