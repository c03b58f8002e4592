# Gate the channels after each convolution of 128 channels or more.
algorithms:
  squeeze_excite: {latent_channels: 64, min_channels: 128}
