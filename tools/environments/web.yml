# The formatter and linter of the report's script and style sheet.
channels: [conda-forge]
dependencies:
  - biome=2
