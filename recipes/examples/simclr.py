"""SimCLR (Chen and others, 2020): each view is to pick the other view of its image from all those in the batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SimCLR(nn.Module):
    def __init__(self, temperature: float = 0.2) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in (3, 16), (16, 32), (32, 64):
            layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.encoder = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.projector = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32))
        self.temperature = temperature

    def forward(self, view1: Tensor, view2: Tensor) -> dict[str, Tensor]:
        count = view1.shape[0]
        features = self.encoder(torch.cat([view1, view2]))
        points = F.normalize(self.projector(features))
        logits = (points @ points.T / self.temperature).masked_fill(torch.eye(2 * count, dtype=torch.bool), -torch.inf)
        partners = torch.arange(2 * count).roll(count)
        accuracy = (logits.argmax(1) == partners).float().mean()
        return {"loss": F.cross_entropy(logits, partners), "accuracy": accuracy, "embedding": features[:count]}
