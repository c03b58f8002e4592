#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/max_pool1d.h>
#include <c10/util/accumulate.h>

#include "kernels/cpu/pool/average_pool.h"
#include "models/layers/layer_hparams.h"
#include "nn/layers/activation.h"
#include "nn/layers/recurrent.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {

namespace {

template <class Call>
LayerPtr unary(std::string kind, std::string python, const Call& call) {
  return std::make_unique<Function>(std::move(kind), std::move(python),
                                    [call](const Tensors& inputs) { return call(inputs[0]); });
}

/// A layer without keys that keeps the shape.
template <auto Make>
struct Plain final : LayerHparams {
  LayerPtr build(LayerSite& /*site*/) const override { return Make(); }
};

template <Activation Which>
LayerPtr activation() {
  return activation_layer(Which);
}

LayerPtr identity() {
  return unary("identity", "nn.Identity()", [](const Tensor& x) { return x; });
}

struct LeakyReluKeys final : LayerHparams {
  static constexpr std::string_view key = "leaky_relu";
  static constexpr std::string_view summary = "ReLU that lets a share of negative values through.";

  double slope = 0.01;

  void describe(Fields& f) override { f("slope", slope, "Factor for negative values.", {.is_shorthand = true}); }
  LayerPtr build(LayerSite& /*site*/) const override {
    return unary("leaky_relu", cat("nn.LeakyReLU(", slope, ')'),
                 [factor = slope](const Tensor& x) { return at::leaky_relu(x, factor); });
  }
};

struct DropoutKeys final : LayerHparams {
  static constexpr std::string_view key = "dropout";
  static constexpr std::string_view summary = "Sets a random share of the values to zero in training.";

  double rate = 0.5;

  void describe(Fields& f) override { f("rate", rate, "The share.", {.min = 0, .below = 1, .is_shorthand = true}); }
  LayerPtr build(LayerSite& /*site*/) const override { return std::make_unique<Dropout>(rate); }
};

template <bool TakesMaximum>
struct PoolKeys final : LayerHparams {
  std::int64_t kernel = 2;
  std::optional<std::int64_t> stride;
  std::int64_t padding = 0;

  void describe(Fields& f) override {
    f("kernel", kernel, "Size of the window.", {.min = 1, .max = 1e6, .is_shorthand = true});
    f("stride", stride, "Step between windows. Default: kernel.", {.min = 1, .max = 1e6});
    f("padding", padding, "Added on each side; at most half the kernel.", {.min = 0, .max = 1e6});
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 3, "[channels, length] or [channels, height, width]");
    const std::size_t dimensions = site.shape.size() - 1;
    const std::vector window(dimensions, kernel);
    const std::vector steps(dimensions, stride.value_or(kernel));
    const std::vector margin(dimensions, padding);
    if (2 * padding > kernel) site.fail("padding is more than half the kernel; lower it");
    if (std::ranges::min(std::span(site.shape).subspan(1)) + (2 * padding) < kernel) {
      site.fail("its window of ", shape_text(window), " is larger than its input of ", shape_text(site.shape),
                "; shrink less before it");
    }
    for (std::int64_t& length : std::span(site.shape).subspan(1)) {
      length = ((length + (2 * padding) - kernel) / steps[0]) + 1;
    }
    if (TakesMaximum && dimensions == 2) return std::make_unique<MaxPool2d>(kernel, steps[0], padding);
    const std::string python =
        cat("nn.", TakesMaximum ? "Max" : "Avg", "Pool", dimensions, "d(", kernel, ", ", steps[0], ", ", padding, ')');
    return unary(TakesMaximum ? "max_pool" : "avg_pool", python, [=](const Tensor& x) {
      if (dimensions == 1) {
        return TakesMaximum ? at::max_pool1d(x, window, steps, margin) : at::avg_pool1d(x, window, steps, margin);
      }
      return at::avg_pool2d(x, window, steps, margin);
    });
  }
};

struct GlobalPoolKeys final : LayerHparams {
  static constexpr std::string_view key = "global_avg_pool";
  static constexpr std::string_view summary = "Averages [channels, ...] down to [channels].";

  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 3, "[channels, length] or [channels, height, width]");
    const bool is_image = site.shape.size() == 3;
    site.shape.resize(1);
    return unary(std::string(key), is_image ? "Mean(2, 3)" : "Mean(2)", [is_image](const Tensor& x) {
      return is_image ? kernels::adaptive_avg_pool(x, 1).flatten(1) : x.mean(2);
    });
  }
};

struct MeanKeys final : LayerHparams {
  static constexpr std::string_view key = "mean";
  static constexpr std::string_view summary = "Averages [positions, width] down to [width].";

  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 2, "[positions, width]");
    // Stored runs without a recurrent layer were trained with the padding in their mean.
    const bool skips_padding = site.sizes->has_recurrent_layer && site.has_token_positions();
    site.shape.erase(site.shape.begin());
    if (skips_padding) return std::make_unique<MaskedMean>();
    return unary("mean", "Mean(1)", [](const Tensor& x) { return x.mean(1); });
  }
};

struct FlattenKeys final : LayerHparams {
  static constexpr std::string_view key = "flatten";
  static constexpr std::string_view summary = "Makes a sample one vector.";

  LayerPtr build(LayerSite& site) const override {
    site.shape = {c10::multiply_integers(site.shape)};
    return std::make_unique<Flatten>();
  }
};

struct TransposeKeys final : LayerHparams {
  static constexpr std::string_view key = "transpose";
  static constexpr std::string_view summary =
      "Turns [a, b] into [b, a], and [channels, height, width] into [pixels, channels].";

  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 3, "[a, b] or [channels, height, width]");
    site.shape = {c10::multiply_integers(site.shape) / site.shape[0], site.shape[0]};
    site.is_transposed = !site.is_transposed;
    return unary("transpose", "Transpose()", [](const Tensor& x) { return x.flatten(2).transpose(1, 2); });
  }
};

}  // namespace

std::vector<Kind> stateless_layer_kinds() {
  return {kind<Plain<activation<Activation::relu>>>("relu", "max(x, 0)."),
          kind<Plain<activation<Activation::gelu>>>("gelu", "The Gaussian error linear unit."),
          kind<Plain<activation<Activation::silu>>>("silu", "x times its sigmoid."),
          kind<Plain<activation<Activation::tanh>>>("tanh", "The hyperbolic tangent."),
          kind<Plain<activation<Activation::sigmoid>>>("sigmoid", "The logistic function."),
          kind<LeakyReluKeys>(),
          kind<DropoutKeys>(),
          kind<PoolKeys<true>>("max_pool", "The largest value of each window."),
          kind<PoolKeys<false>>("avg_pool", "The mean of each window."),
          kind<GlobalPoolKeys>(),
          kind<MeanKeys>(),
          kind<FlattenKeys>(),
          kind<TransposeKeys>(),
          kind<Plain<identity>>("identity", "Passes its input on, as a branch of concat.")};
}

}  // namespace trainctl
