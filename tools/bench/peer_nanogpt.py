"""nanoGPT's run for a CPU, in tuned PyTorch: Shakespeare by characters, for which its README gives a loss of 1.88.

    tools/python tools/bench/peer_nanogpt.py TEXT [--seed N] [--steps N]

The sizes, initialisation, rates and random windows are those of that run. It is spared nanoGPT's evaluations and
checkpoints on the way, and has the fused optimizer. Prints one JSON line, with the loss over all the held-out text.
"""

import argparse
import json
import math
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

DEPTH, HEADS, WIDTH, CONTEXT, BATCH = 4, 4, 128, 64, 12
LR, LEAST_LR, WARMUP = 1e-3, 1e-4, 100


def linear(inputs: int, outputs: int, std: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=std)
    return layer


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        residual_std = 0.02 / math.sqrt(2 * DEPTH)
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH, bias=False), linear(WIDTH, 3 * WIDTH))
        self.out = linear(WIDTH, WIDTH, residual_std)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, bias=False), linear(WIDTH, 4 * WIDTH), nn.GELU(), linear(4 * WIDTH, WIDTH, residual_std)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(vocabulary, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH, bias=False))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The mean loss of each character but a window's first."""
        hidden = self.blocks(F.embedding(windows[:, :-1], self.tokens) + self.positions)
        return F.cross_entropy(F.linear(hidden, self.tokens).flatten(0, 1), windows[:, 1:].flatten())


def rate_at(step: int, steps: int) -> float:
    if step < WARMUP:
        return LR * (step + 1) / (WARMUP + 1)
    return LEAST_LR + (LR - LEAST_LR) * (1 + math.cos(math.pi * (step - WARMUP) / (steps - WARMUP))) / 2


def train(model: Gpt, ids: torch.Tensor, steps: int) -> None:
    windows = ids.unfold(0, CONTEXT + 1, 1)
    groups = [
        {"params": [weight for weight in model.parameters() if weight.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = rate_at(step, steps)
        model(windows[torch.randint(len(windows), (BATCH,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def mean_loss(model: Gpt, ids: torch.Tensor) -> float:
    windows = ids.unfold(0, CONTEXT + 1, CONTEXT)
    return sum(float(model(batch)) * len(batch) for batch in windows.split(64)) / len(windows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    characters, ids = torch.frombuffer(bytearray(args.text.read_bytes()), dtype=torch.uint8).unique(return_inverse=True)
    cut = int(0.9 * len(ids))
    model = Gpt(len(characters))
    train(model, ids[:cut], args.steps)
    print(json.dumps({"loss": mean_loss(model, ids[cut:])}))


if __name__ == "__main__":
    main()
