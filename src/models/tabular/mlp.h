#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct Mlp final : GraphModel {
  static constexpr std::string_view key = "mlp";
  static constexpr std::string_view summary = "Linear layers with ReLU between them, over the flattened input.";

  std::vector<std::int64_t> hidden = {256, 128};
  double dropout = 0;

  void describe(Fields& f) override {
    f("hidden", hidden, "Width of each hidden layer.", {.min = 1});
    f("dropout", dropout, "Share of each hidden layer's outputs dropped in training.", {.min = 0, .below = 1});
    GraphModel::describe(f);
  }
  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
