# fashion_mnist_baseline.yaml with three algorithms. docs/performance.md compares the two.
inherits: fashion_mnist_baseline.yaml
algorithms:
  label_smoothing: {smoothing: 0.1}
  squeeze_excite: {latent_channels: 0.25, min_channels: 32}
  progressive_resizing: {initial_scale: 0.6, finetune_fraction: 0.4, size_increment: 4}
