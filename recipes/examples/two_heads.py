"""One body under a head for classes and a head for a number, with a penalty on its activations."""

from torch import Tensor, nn


class TwoHeads(nn.Module):
    def __init__(self, inputs: int, towns: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 32), nn.ReLU())
        self.town = nn.Linear(32, towns)
        self.price = nn.Linear(32, 1)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        hidden = self.body(x)
        return {"town": self.town(hidden), "price": self.price(hidden), "penalty": 0.01 * hidden.square().mean()}
