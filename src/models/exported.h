#pragma once

#include <filesystem>

#include "models/model_hparams.h"

namespace trainctl {

struct Exported final : ModelHparams {
  static constexpr std::string_view key = "exported";
  static constexpr std::string_view summary = "Your own PyTorch model, from a torch.export file.";

  std::filesystem::path path;
  LossSettings loss;

  void describe(Fields& f) override {
    f.required("path", path, "A .pt2 file, as python/export_model.py makes it. It gives the initial weights too.");
    loss.describe(f);
  }

  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override;

  bool brings_weights() const override { return true; }
  std::vector<std::string> possible_metrics() const override {
    std::vector<std::string> names = ModelHparams::possible_metrics();
    names.emplace_back("Loss");
    return names;
  }
};

}  // namespace trainctl
