#pragma once

#include <filesystem>

#include "models/model_hparams.h"
#include "nn/exported/exported_settings.h"

namespace trainctl {

struct Exported final : ModelHparams {
  static constexpr std::string_view key = "exported";
  static constexpr std::string_view summary = "Your own PyTorch model, from a torch.export file.";

  std::filesystem::path path;
  Node inputs = Node::of(Node::Kind::mapping);
  LossSettings loss;
  ExportedSettings settings;

  void describe(Fields& f) override {
    f.required("path", path, "A .pt2 file, as the export script makes it. It gives the initial weights too.");
    f("inputs", inputs,
      "For parameters of forward, the arrays or columns that they get. Default: those of their names.", {.since = 2});
    loss.describe(f);
    f("first_output", settings.first_output,
      "What it is, where the graph leaves that open. `features` are predicted as they are, and not scored.",
      {.since = 2});
    f("returned_loss", settings.returned_loss,
      "What a single float among the outputs is. Default: the whole loss, if it is computed from the targets.",
      {.since = 2});
    f("accept", settings.accept, "What would be refused as a likely mistake, and is meant.", {.since = 2});
  }

  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override;
  ModelNeeds needs(const Assets* stored) const override;

  bool brings_weights() const override { return true; }
  bool may_compute_loss() const override { return true; }
};

}  // namespace trainctl
