"""Loads a network that is a class of `transformers` or `timm`."""

import torch
from export_folder import export_folder, stored
from torch import Tensor, nn


class Logits(nn.Module):
    def __init__(self, network: nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.input_names = input_names

    def forward(self, *inputs: Tensor) -> Tensor:
        logits: Tensor = self.network(**dict(zip(self.input_names, inputs, strict=False))).logits
        return logits


def load_network() -> nn.Module:
    if "model_type" not in stored("config.json"):
        import timm

        return timm.create_model(f"local-dir:{export_folder()}", pretrained=True)

    from transformers import AutoModelForImageClassification, AutoModelForSequenceClassification

    is_text = stored("preprocessing.json")["kind"] == "text"
    kind = AutoModelForSequenceClassification if is_text else AutoModelForImageClassification
    network = kind.from_pretrained(export_folder(), dtype=torch.float32, trust_remote_code=False)
    return Logits(network, ["input_ids", "attention_mask", "token_type_ids"] if is_text else ["pixel_values"])
