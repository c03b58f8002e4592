"""A variational autoencoder (Kingma and Welling, 2014) for 64 pixels from 0 to 1."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class VAE(nn.Module):
    def __init__(self, latent: int = 8, noise: float = 1) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 128), nn.ReLU(), nn.Linear(128, 64))
        self.noise = noise

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        mu, log_variance = self.encoder(pixels).chunk(2, dim=1)
        noise = self.noise * torch.randn_like(mu) * (log_variance / 2).exp()
        logits = self.decoder(mu + noise)
        bce = F.binary_cross_entropy_with_logits(logits, pixels, reduction="none").sum(1).mean()
        kl = (mu.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        return {"loss": bce + kl, "bce": bce, "kl": kl, "mu": mu, "image": self.decoder(mu).sigmoid().view(-1, 8, 8)}
