#pragma once

#include "models/vision/timm_model.h"

namespace trainctl {

enum class GlobalPool : std::uint8_t { avg, max, token };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<GlobalPool> = {"avg", "max", "token"};

struct Timm final : TimmModel {
  static constexpr std::string_view key = "timm";
  static constexpr std::string_view summary =
      "timm's ResNets, ConvNeXts, EfficientNets, MobileNetV3s and vision transformers, by name.";

  std::string model_name;
  double drop_rate = 0;
  std::optional<double> drop_path_rate;
  std::optional<GlobalPool> global_pool;
  std::optional<double> bn_momentum;
  std::optional<double> bn_eps;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  Network network(const DataInfo& data, std::int64_t outputs) const override;

 private:
  Identity identity(const DataInfo* data) const override;
  std::unique_ptr<TimmModel> adapted_to(TimmConfig& config) const override;
  void initialize(Graph& graph, RandomKey random) const override;
};

}  // namespace trainctl
