#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct MnistClassifier final : GraphModel {
  static constexpr std::string_view key = "mnist_classifier";
  static constexpr std::string_view summary = "Two convolutions and two linear layers, for small images.";

  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
