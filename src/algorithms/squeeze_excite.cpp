#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "nn/layers/activation.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"
#include "nn/passes/initializers.h"

namespace trainctl {
namespace {

LayerPtr gate(std::int64_t channels, std::int64_t hidden) {
  auto graph = std::make_unique<Graph>();
  graph->then("pool", AdaptiveAvgPool2d(1))
      .then("reduce", Conv2d(channels, hidden, {.kernel = 1, .bias = false}))
      .then("relu", Relu());
  graph->then("expand", Conv2d(hidden, channels, {.kernel = 1, .bias = false}))
      .then("gate", activation_layer(Activation::sigmoid));
  graph->add("multiply", Multiply(), {"input", "gate"});
  return graph;
}

struct SqueezeExcite final : AlgorithmHparams {
  static constexpr std::string_view key = "squeeze_excite";
  static constexpr std::string_view summary =
      "After each wide convolution, scales the channels by what the whole image holds.";

  double latent_channels = 64;
  std::int64_t min_channels = 128;

  void describe(Fields& f) override {
    f("latent_channels", latent_channels, "Width of the gate's hidden layer; below 1, a share of the channels.",
      {.above = 0, .max = 1e6});
    f("min_channels", min_channels, "Leave convolutions with fewer input or output channels alone.", {.min = 0});
  }

  bool changes_model() const override { return true; }

  void rewrite(Model& model, RandomKey random) const override {
    std::int64_t count = 0;
    for (const Site& site : surgery_sites(model)) {
      const auto* convolution = site.as<AffineLayer>();
      if (convolution == nullptr || !convolution->takes_images()) continue;
      const std::int64_t outputs = convolution->weight.size(0);
      if (std::min(outputs, convolution->weight.size(1) * convolution->convolution().groups) < min_channels) continue;
      LayerPtr layer = gate(outputs, latent_size(latent_channels, outputs));
      initialize_layers(*layer, random.with(site.path()));
      site.insert_after("_se", std::move(layer));
      ++count;
    }
    note_surgery(model, "squeeze_excite/num_squeeze_excite_layers", count);
  }
};

}  // namespace

Kind algorithms::squeeze_excite() { return kind<SqueezeExcite>(); }

}  // namespace trainctl
