#include "models/vision/mobile_specs.h"

#include <cmath>
#include <map>
#include <ranges>

namespace trainctl {
namespace {

// A group is written as {block, repeats, kernel, stride, expansion, outputs, excites, has_relu}.

/// The stage's blocks are rounded up, and shared out among its groups from the last to the first.
void scale_depth(MobileStage& stage, double factor) {
  double before = 0;
  for (const MobileGroup& group : stage) before += static_cast<double>(group.repeats);
  double after = std::ceil(before * factor);
  for (MobileGroup& group : std::views::reverse(stage)) {
    const auto repeats = static_cast<double>(group.repeats);
    const double scaled = std::max(std::nearbyint(repeats / before * after), 1.0);
    group.repeats = std::llround(scaled);
    before -= repeats;
    after -= scaled;
  }
}

MobileSpec compound_scaled(MobileSpec spec, CompoundScale scale, double least_share = 0.9) {
  const auto widen = [&](std::int64_t& channels) {
    channels = rounded_channels(static_cast<double>(channels) * scale.width, least_share);
  };
  widen(spec.stem_width);
  if (!spec.is_mobilenet) widen(spec.head_width);
  for (MobileStage& stage : spec.stages) {
    scale_depth(stage, scale.depth);
    for (MobileGroup& group : stage) widen(group.outputs);
  }
  return spec;
}

MobileSpec mobilenet_v3_spec(std::vector<MobileStage> stages, std::int64_t head_width, CompoundScale scale) {
  constexpr std::int64_t stem_width = 16;
  MobileSpec spec = compound_scaled({.stages = std::move(stages),
                                     .stem_width = stem_width,
                                     .head_width = head_width,
                                     .activation = MobileActivation::hard_swish,
                                     .is_mobilenet = true},
                                    scale);
  spec.stem_width = std::max(spec.stem_width, stem_width);
  return spec;
}

}  // namespace

MobileSpec efficientnet_spec(CompoundScale scale) {
  using enum MobileBlock;
  return compound_scaled({.stages = {{{separable, 1, 3, 1, 1, 16, true}},
                                     {{inverted, 2, 3, 2, 6, 24, true}},
                                     {{inverted, 2, 5, 2, 6, 40, true}},
                                     {{inverted, 3, 3, 2, 6, 80, true}},
                                     {{inverted, 3, 5, 1, 6, 112, true}},
                                     {{inverted, 4, 5, 2, 6, 192, true}},
                                     {{inverted, 1, 3, 1, 6, 320, true}}}},
                         scale);
}

MobileSpec efficientnet_lite_spec(CompoundScale scale) {
  // The stem, the head and the depths of the outer stages are not scaled.
  MobileSpec spec{.stages = efficientnet_spec(scale).stages, .activation = MobileActivation::relu6};
  spec.stages.front()[0].repeats = 1;
  spec.stages.back()[0].repeats = 1;
  for (MobileStage& stage : spec.stages) stage[0].excites = false;
  return spec;
}

MobileSpec efficientnet_v2_base_spec(CompoundScale scale) {
  using enum MobileBlock;
  return compound_scaled({.stages = {{{plain, 1, 3, 1, 1, 16}},
                                     {{fused, 2, 3, 2, 4, 32}},
                                     {{fused, 2, 3, 2, 4, 48}},
                                     {{inverted, 3, 3, 2, 4, 96, true}},
                                     {{inverted, 5, 3, 1, 6, 112, true}},
                                     {{inverted, 8, 3, 2, 6, 192, true}}}},
                         scale, 0);
}

MobileSpec efficientnet_v2_spec(const std::string& size) {
  struct Stages {
    std::vector<std::int64_t> repeats;
    std::vector<std::int64_t> outputs;
  };
  static const std::map<std::string, Stages> sizes = {
      {"s", {{2, 4, 4, 6, 9, 15}, {24, 48, 64, 128, 160, 256}}},
      {"m", {{3, 5, 5, 7, 14, 18, 5}, {24, 48, 80, 160, 176, 304, 512}}},
      {"l", {{4, 7, 7, 10, 19, 25, 7}, {32, 64, 96, 192, 224, 384, 640}}},
      {"xl", {{4, 8, 8, 16, 24, 32, 8}, {32, 64, 96, 192, 256, 512, 640}}}};
  const Stages& own = sizes.at(size);
  MobileSpec spec = efficientnet_v2_base_spec({});
  spec.stem_width = own.outputs[0];
  // A seventh stage is of the fifth's kind.
  spec.stages.resize(own.repeats.size(), MobileStage(spec.stages[4]));
  for (std::size_t stage = 0; stage < spec.stages.size(); ++stage) {
    spec.stages[stage][0].repeats = own.repeats[stage];
    spec.stages[stage][0].outputs = own.outputs[stage];
  }
  return spec;
}

MobileSpec mobilenet_v3_small_spec(CompoundScale scale) {
  using enum MobileBlock;
  return mobilenet_v3_spec({{{separable, 1, 3, 2, 1, 16, true, true}},
                            {{inverted, 1, 3, 2, 4.5, 24, false, true}, {inverted, 1, 3, 1, 3.67, 24, false, true}},
                            {{inverted, 1, 5, 2, 4, 40, true}, {inverted, 2, 5, 1, 6, 40, true}},
                            {{inverted, 2, 5, 1, 3, 48, true}},
                            {{inverted, 3, 5, 2, 6, 96, true}},
                            {{plain, 1, 1, 1, 1, 576}}},
                           1024, scale);
}

MobileSpec mobilenet_v3_large_spec(CompoundScale scale) {
  using enum MobileBlock;
  return mobilenet_v3_spec({{{separable, 1, 3, 1, 1, 16, false, true}},
                            {{inverted, 1, 3, 2, 4, 24, false, true}, {inverted, 1, 3, 1, 3, 24, false, true}},
                            {{inverted, 3, 5, 2, 3, 40, true, true}},
                            {{inverted, 1, 3, 2, 6, 80}, {inverted, 1, 3, 1, 2.5, 80}, {inverted, 2, 3, 1, 2.3, 80}},
                            {{inverted, 2, 3, 1, 6, 112, true}},
                            {{inverted, 3, 5, 2, 6, 160, true}},
                            {{plain, 1, 1, 1, 1, 960}}},
                           1280, scale);
}

MobileSpec minimal_variant(MobileSpec spec) {
  spec.activation = MobileActivation::relu;
  for (MobileStage& stage : spec.stages) {
    for (MobileGroup& group : stage) {
      group.kernel = std::min<std::int64_t>(group.kernel, 3);
      group.excites = false;
    }
  }
  return spec;
}

}  // namespace trainctl
