# Formatters and linters.
channels: [conda-forge]
dependencies:
  - clang-tools=22.1.0
  - shellcheck=0.11.0
  - ruff=0.16.9
  - clang=22.1
