#include "models/layers/layer_hparams.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

namespace {

struct LinearKeys final : LayerHparams {
  static constexpr std::string_view key = "linear";
  static constexpr std::string_view summary = "A linear map of the last dimension.";

  LayerSize out{.name = "outputs"};
  bool bias = true;

  void describe(Fields& f) override {
    f("out", out, "Size of the result.", {.is_shorthand = true});
    f("bias", bias, "Add a learned bias.");
  }
  LayerPtr build(LayerSite& site) const override {
    const std::int64_t inputs = site.shape.back();
    site.shape.back() = site.value_of(out, inputs);
    return std::make_unique<Linear>(inputs, site.shape.back(), bias);
  }
};

template <std::size_t Dimensions>
struct ConvolutionKeys final : LayerHparams {
  LayerSize out;
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  std::optional<std::int64_t> padding;
  std::int64_t dilation = 1;
  LayerSize groups;
  bool bias = true;

  void describe(Fields& f) override {
    f.required("out", out, "Channels of the result.", {.is_shorthand = true});
    f("kernel", kernel, "Size of the window.", {.min = 1, .max = 1e6});
    f("stride", stride, "Step between windows.", {.min = 1, .max = 1e6});
    f("padding", padding, "Zeros added on each side. Default: what keeps the size under an odd kernel and stride 1.",
      {.min = 0, .max = 1e6});
    f("dilation", dilation, "Step between the window's elements.", {.min = 1, .max = 1e6});
    f("groups", groups, "Separate groups of channels; `input` makes it depthwise.");
    f("bias", bias, "Add a learned bias.");
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(Dimensions + 1, Dimensions + 1,
                      Dimensions == 1 ? "[channels, length]" : "[channels, height, width]");
    const std::int64_t inputs = site.shape[0];
    const std::int64_t outputs = site.value_of(out, inputs);
    const std::int64_t span = (dilation * (kernel - 1)) + 1;
    const Conv2dOptions options{kernel, stride,   padding.value_or((span - 1) / 2),
                                bias,   dilation, site.value_of(groups, inputs)};
    if (inputs % options.groups != 0 || outputs % options.groups != 0) {
      site.fail("cannot split ", inputs, " and ", outputs, " channels into ", options.groups, " groups; change groups");
    }
    std::vector<std::int64_t> result = {outputs};
    for (const std::int64_t length : std::span(site.shape).subspan(1)) {
      if (length + (2 * options.padding) < span) {
        site.fail("its window of ", shape_text(std::vector(Dimensions, span)), " is larger than its input of ",
                  shape_text(site.shape), "; pad more, or shrink less before it");
      }
      result.push_back(((length + (2 * options.padding) - span) / stride) + 1);
    }
    site.shape = result;
    return make_convolution(Dimensions, inputs, outputs, options);
  }
};

struct BatchNormKeys final : LayerHparams {
  static constexpr std::string_view key = "batch_norm";
  static constexpr std::string_view summary = "Normalises each channel, the first dimension, over the batch.";

  double momentum = 0.1;

  void describe(Fields& f) override {
    f("momentum", momentum, "Share of each batch in the running statistics.", {.min = 0, .max = 1});
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(1, 3, "[channels], [channels, length] or [channels, height, width]");
    auto norm = std::make_unique<BatchNorm>(site.shape[0], momentum);
    norm->takes_images = site.shape.size() == 3;
    return norm;
  }
};

struct LayerNormKeys final : LayerHparams {
  static constexpr std::string_view key = "layer_norm";
  static constexpr std::string_view summary = "Normalises the last dimension.";

  LayerPtr build(LayerSite& site) const override { return std::make_unique<LayerNorm>(site.shape.back()); }
};

struct GroupNormKeys final : LayerHparams {
  static constexpr std::string_view key = "group_norm";
  static constexpr std::string_view summary = "Normalises groups of channels within each sample.";

  LayerSize groups;

  void describe(Fields& f) override { f.required("groups", groups, "Number of groups.", {.is_shorthand = true}); }
  LayerPtr build(LayerSite& site) const override {
    const std::int64_t count = site.value_of(groups, site.shape[0]);
    if (site.shape[0] % count != 0) {
      site.fail("cannot split the channels of ", shape_text(site.shape), " into ", count, " groups; change groups");
    }
    return std::make_unique<GroupNorm>(count, site.shape[0]);
  }
};

}  // namespace

std::vector<Kind> weighted_layer_kinds() {
  return {kind<LinearKeys>(),
          kind<ConvolutionKeys<1>>("conv1d", "A convolution over [channels, length]."),
          kind<ConvolutionKeys<2>>("conv2d", "A convolution over [channels, height, width]."),
          kind<BatchNormKeys>(),
          kind<LayerNormKeys>(),
          kind<GroupNormKeys>()};
}

}  // namespace trainctl
