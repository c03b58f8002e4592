#pragma once

#include "models/vision/timm_model.h"

namespace trainctl {

enum class ResnetDepth : std::uint8_t { resnet18, resnet34, resnet50, resnet101, resnet152 };
template <>
inline constexpr std::array<std::string_view, 5> enum_names<ResnetDepth> = {"resnet18", "resnet34", "resnet50",
                                                                            "resnet101", "resnet152"};

enum class ResnetLoss : std::uint8_t { soft_cross_entropy, binary_cross_entropy_with_logits };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<ResnetLoss> = {"soft_cross_entropy",
                                                                           "binary_cross_entropy_with_logits"};

struct Resnet final : TimmModel {
  static constexpr std::string_view key = "resnet";
  static constexpr std::string_view summary = "torchvision's residual networks, for images of about 224 by 224 pixels.";

  ResnetDepth model_name = ResnetDepth::resnet18;
  std::int64_t groups = 1;
  std::int64_t width_per_group = 64;
  ResnetLoss loss_name = ResnetLoss::soft_cross_entropy;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  Network network(const DataInfo& data, std::int64_t outputs) const override;
  Model build(const DataInfo& data, RandomKey random, const ModelSources& sources) const override;

 private:
  std::string name() const { return Codec<ResnetDepth>::write(model_name).text; }
  bool has_usual_width() const { return groups == 1 && width_per_group == 64; }
  bool has_one_vs_rest_loss() const override { return loss_name != ResnetLoss::soft_cross_entropy; }
  Identity identity(const DataInfo* data) const override;
  void initialize(Graph& graph, RandomKey random) const override;
};

}  // namespace trainctl
