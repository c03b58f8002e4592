#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct MnistClassifier final : ClassifierHparams {
  static constexpr std::string_view key = "mnist_classifier";
  static constexpr std::string_view summary = "Two convolutions and two linear layers, for small images.";

  Graph layers(const DataInfo& data, std::int64_t classes) const override;
};

}  // namespace trainctl
