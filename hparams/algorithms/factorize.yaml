# Replace layers of 512 channels or more by two that are a quarter as wide between them.
algorithms:
  factorize: {latent_channels: 0.25, latent_features: 0.25}
