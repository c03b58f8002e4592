"""Time whole `fit` steps of exported models against the same modules in eager PyTorch, in interleaved runs.

tools/python tools/bench/exported.py
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn
from torchvision import models

from measuring import compared, samples_a_second

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from export_model import export_model

BATCH, WARMUP, STEPS, ROUNDS = 32, 3, 10, 5


def time_peer(model: nn.Module, shape: list[int]) -> float:
    """Milliseconds a step, on one batch that is already in memory."""
    inputs, targets = torch.randn(BATCH, *shape).to(memory_format=torch.channels_last), torch.randint(10, (BATCH,))
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    ends = []
    for _ in range(WARMUP + STEPS):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(inputs), targets))
        optimizer.step()
        ends.append(time.perf_counter())
    return 1e3 * (ends[-1] - ends[WARMUP - 1]) / STEPS


def main() -> None:
    cases = {
        "ResNet-18": (models.resnet18(num_classes=10), [3, 96, 96]),
        "MobileNetV3-Small": (models.mobilenet_v3_small(num_classes=10), [3, 96, 96]),
    }
    print(
        "| Model | trainctl, ms a step | PyTorch, ms a step | Speed-up | Its range over rounds |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        graph, recipe = Path(scratch, "model.pt2"), Path(scratch, "recipe.yaml")
        for name, (model, shape) in cases.items():
            export_model(model, torch.randn(2, *shape), graph)
            recipe.write_text(
                f"{{model: {{exported: {{path: {graph}}}}}, train_dataset: {{synthetic: {{shape: {shape}}}}}, "
                f"optimizer: {{adamw: {{lr: 1e-4}}}}, train_batch_size: {BATCH}, save_folder: None}}"
            )
            pairs = [
                (1e3 * BATCH / samples_a_second(recipe, WARMUP, STEPS), time_peer(model, shape)) for _ in range(ROUNDS)
            ]
            print(f"| {name} | {compared(pairs)} |", flush=True)


if __name__ == "__main__":
    main()
