"""PyTorch's side of the workloads that no kernel was tuned on."""

from pathlib import Path

import torch
from torch import nn

Workload = tuple[nn.Module, tuple[torch.Tensor, torch.Tensor], int]
PRETRAINED = "distilbert/distilgpt2"


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return (self.model(inputs) if inputs.is_floating_point() else self.model(inputs, use_cache=False)).logits


def finetune(text: Path) -> Workload:
    import transformers

    ids = transformers.AutoTokenizer.from_pretrained(PRETRAINED)(text.read_text()[:100_000], verbose=False).input_ids
    windows = torch.tensor(ids).unfold(0, 129, 128)
    model = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)
    return Logits(model).train(), (windows[:, :-1].contiguous(), windows[:, 1:].contiguous()), 4


def llama(text: Path) -> Workload:
    """Six of the blocks of SmolLM2-135M, over bytes."""
    import transformers

    windows = torch.tensor(list(text.read_bytes()[:100_000])).unfold(0, 129, 128)
    config = transformers.LlamaConfig(
        vocab_size=256,
        num_hidden_layers=6,
        hidden_size=576,
        intermediate_size=1536,
        num_attention_heads=9,
        num_key_value_heads=3,
    )
    model = transformers.LlamaForCausalLM(config)
    return Logits(model).train(), (windows[:, :-1].contiguous(), windows[:, 1:].contiguous()), 4


def resnet50() -> Workload:
    import transformers

    model = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(id2label={n: str(n) for n in range(10)})
    )
    return Logits(model).train(), (torch.randn(256, 3, 128, 128), torch.randint(10, (256,))), 16


def odd_layers() -> Workload:
    model = nn.Sequential(
        *(nn.Conv2d(3, 21, 5, padding=2), nn.BatchNorm2d(21), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Conv2d(21, 43, 3, padding=1), nn.BatchNorm2d(43), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(43 * 9 * 7, 171), nn.LayerNorm(171), nn.GELU(), nn.Dropout(0.1), nn.Linear(171, 13)),
    )
    return model, (torch.randn(2048, 3, 37, 29), torch.randint(13, (2048,))), 50


def encoder_model() -> nn.Module:
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    return nn.Sequential(nn.TransformerEncoder(layer, 4), nn.Flatten(), nn.Linear(64 * 128, 10))


def encoder() -> Workload:
    return encoder_model(), (torch.randn(512, 64, 128), torch.randint(10, (512,))), 32
