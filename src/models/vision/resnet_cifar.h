#pragma once

#include "models/model_hparams.h"

namespace trainctl {

enum class CifarResnet : std::uint8_t { resnet_9, resnet_20, resnet_56 };

template <>
inline constexpr std::array<std::string_view, 3> enum_names<CifarResnet> = {"resnet_9", "resnet_20", "resnet_56"};

struct ResnetCifar final : GraphModel {
  static constexpr std::string_view key = "resnet_cifar";
  static constexpr std::string_view summary = "Residual networks for images of about 32 by 32 pixels.";

  CifarResnet model_name = CifarResnet::resnet_20;

  void describe(Fields& f) override {
    f.required("model_name", model_name, "Which network.");
    GraphModel::describe(f);
  }
  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
