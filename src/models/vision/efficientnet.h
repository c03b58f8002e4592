#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct EfficientNetB0 final : GraphModel {
  static constexpr std::string_view key = "efficientnetb0";
  static constexpr std::string_view summary = "EfficientNet-B0, with Composer's names.";

  double drop_connect_rate = 0.2;

  void describe(Fields& f) override {
    f("drop_connect_rate", drop_connect_rate, "Block i of 16 is skipped for a sample at this rate times i / 16.",
      {.min = 0, .below = 1});
    GraphModel::describe(f);
  }
  Network network(const DataInfo& data, std::int64_t outputs) const override;

 private:
  void initialize(Graph& graph, RandomKey random) const override;
};

}  // namespace trainctl
