#include <ATen/ops/linalg_svd.h>

#include <set>

#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "nn/layers/weighted_layers.h"
#include "nn/passes/initializers.h"

namespace trainctl {
namespace {

std::set<const void*> tied_tensors(Model& model) {
  std::set<const void*> tied;
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (!entry.aliases.empty()) tied.insert(entry.tensor.unsafeGetTensorImpl());
  }
  return tied;
}

/// Null if two layers would be no smaller than the one.
LayerPtr in_two(const AffineLayer& layer, std::int64_t least, double latent) {
  const std::int64_t outputs = layer.matrix().size(0);
  const std::int64_t inputs = layer.matrix().size(1);
  const std::int64_t rank = latent_size(latent, std::min(inputs, outputs));
  const double break_even =
      layer.fan_in() * static_cast<double>(outputs) / (layer.fan_in() + static_cast<double>(outputs));
  if (std::min(inputs, outputs) < least || static_cast<double>(rank) >= break_even) return nullptr;
  auto graph = std::make_unique<Graph>();
  if (layer.takes_images()) {
    Conv2dOptions options = layer.convolution();
    if (options.groups > 1) return nullptr;
    options.bias = false;
    graph->then("module0", make_convolution(2, inputs, rank, options))
        .then("module1", Conv2d(rank, outputs, {.kernel = 1}));
  } else {
    graph->then("module0", Linear(inputs, rank, false)).then("module1", Linear(rank, outputs, layer.bias.defined()));
  }
  return graph;
}

/// Gives the two layers the product of their rank that is nearest to the weight of `layer`, and its bias.
void start_near(const Graph& pair, const AffineLayer& layer) {
  const auto& first = static_cast<const AffineLayer&>(*pair.steps[0].layer);
  const auto& second = static_cast<const AffineLayer&>(*pair.steps[1].layer);
  const std::int64_t rank = first.weight.size(0);
  for (const AffineLayer* one : {&first, &second, &layer}) materialized(one->weight);
  const auto [left, values, right] = at::linalg_svd(layer.matrix().tensor_data().flatten(1), false);
  const Tensor roots = values.slice(0, 0, rank).sqrt();
  first.weight.tensor_data().copy_(right.slice(0, 0, rank).mul(roots.unsqueeze(1)).reshape(first.weight.sizes()));
  second.weight.tensor_data().copy_(left.slice(1, 0, rank).mul(roots).reshape(second.weight.sizes()));
  if (second.bias.defined()) second.bias.tensor_data().zero_();
  if (layer.bias.defined()) second.bias.tensor_data().copy_(layer.bias.tensor_data());
}

struct Factorize final : AlgorithmHparams {
  static constexpr std::string_view key = "factorize";
  static constexpr std::string_view summary =
      "Replaces each large layer by two narrow ones. They start afresh, or as near to pretrained weights as they can.";

  bool factorize_convs = true;
  bool factorize_linears = true;
  std::int64_t min_channels = 512;
  double latent_channels = 0.25;
  std::int64_t min_features = 512;
  double latent_features = 0.25;

  void describe(Fields& f) override {
    f("factorize_convs", factorize_convs, "Act on 2-D convolutions.");
    f("factorize_linears", factorize_linears, "Act on linear layers.");
    f("min_channels", min_channels, "Leave convolutions with fewer input or output channels alone.", {.min = 0});
    f("latent_channels", latent_channels, "Channels between the two; below 1, a share of the narrower side.",
      {.above = 0, .max = 1e6});
    f("min_features", min_features, "The same as min_channels, for linear layers.", {.min = 0});
    f("latent_features", latent_features, "The same as latent_channels, for linear layers.", {.above = 0, .max = 1e6});
  }

  bool changes_model() const override { return true; }

  void rewrite(Model& model, RandomKey random) const override {
    const std::set<const void*> tied = tied_tensors(model);
    std::int64_t convolutions = 0;
    std::int64_t linears = 0;
    for (const Site& site : surgery_sites(model)) {
      const auto* layer = site.as<AffineLayer>();
      if (layer == nullptr || tied.contains(layer->weight.unsafeGetTensorImpl())) continue;
      const bool is_convolution = layer->takes_images();
      if (is_convolution ? !factorize_convs : !factorize_linears || layer->weight.dim() != 2) continue;
      LayerPtr pair = is_convolution ? in_two(*layer, min_channels, latent_channels)
                                     : in_two(*layer, min_features, latent_features);
      if (!pair) continue;
      initialize_layers(*pair, random.with(site.path()));
      if (model.has_pretrained_weights) start_near(static_cast<Graph&>(*pair), *layer);
      site.step().layer = std::move(pair);
      ++(is_convolution ? convolutions : linears);
    }
    note_surgery(model, "factorize/num_conv2d_replacements", convolutions);
    note_surgery(model, "factorize/num_linear_replacements", linears);
  }
};

}  // namespace

Kind algorithms::factorize() { return kind<Factorize>(); }

}  // namespace trainctl
