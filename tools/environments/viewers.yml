# The programs that the tests look at a run through. TensorBoard does not solve beside PyTorch.
channels: [conda-forge]
dependencies:
  - python=3.12
  - mlflow=3.10
  - tensorboard=2.20
  - setuptools<81  # TensorBoard imports pkg_resources.
  - wandb=0.25  # Later ones read their files only in Go, as they upload.
  - tmux=3.6a
