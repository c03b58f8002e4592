#include "config/checker.h"
#include "models/layers/layer_hparams.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

enum class SkipMode : std::uint8_t { concat, add };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<SkipMode> = {"concat", "add"};

namespace {

constexpr std::string_view image_shape = "[channels, height, width]";

struct UpsampleKeys final : LayerHparams {
  static constexpr std::string_view key = "upsample";
  static constexpr std::string_view summary = "Enlarges [channels, height, width] by a whole factor.";

  std::int64_t scale = 2;
  UpsamplingMode mode = UpsamplingMode::nearest;

  void describe(Fields& f) override {
    f("scale", scale, "Factor for the height and the width.",
      {.min = 1, .max = 1024, .is_shorthand = true, .since = 2});
    f("mode", mode, "How the new pixels are filled in.", {.since = 2});
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(3, 3, image_shape);
    site.shape = {site.shape[0], scale * site.shape[1], scale * site.shape[2]};
    return upsample_layer(scale, mode);
  }
};

struct ConvTransposeKeys final : LayerHparams {
  static constexpr std::string_view key = "conv_transpose2d";
  static constexpr std::string_view summary =
      "A transposed convolution, which by default doubles the height and the width.";

  LayerSize out;
  TransposedConvOptions options;

  void describe(Fields& f) override {
    f.required("out", out, "Channels of the result.", {.is_shorthand = true, .since = 2});
    f("kernel", options.kernel, "Size of the window.", {.min = 1, .max = 1024, .since = 2});
    f("stride", options.stride, "Step between windows in the result.", {.min = 1, .max = 1024, .since = 2});
    f("padding", options.padding, "Pixels cut off each side of the result.", {.min = 0, .max = 1024, .since = 2});
    f("output_padding", options.output_padding, "Pixels added below and to the right; less than the stride.",
      {.min = 0, .since = 2});
    f("bias", options.bias, "Add a learned bias.", {.since = 2});
  }
  void resolve(Checker& check) override {
    if (options.output_padding >= options.stride) check.fail("output_padding", "is not less than stride; lower it");
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(3, 3, image_shape);
    const std::int64_t inputs = site.shape[0];
    site.shape[0] = site.value_of(out, inputs);
    for (std::int64_t& length : std::span(site.shape).subspan(1)) {
      length = ((length - 1) * options.stride) - (2 * options.padding) + options.kernel + options.output_padding;
      if (length < 1) site.fail("its padding cuts off all of the result; lower it");
    }
    return std::make_unique<ConvTranspose2d>(inputs, site.shape[0], options);
  }
};

struct SkipKeys final : LayerHparams {
  static constexpr std::string_view key = "skip";
  static constexpr std::string_view summary = "A skip connection: joins the input with the output of an earlier layer.";

  std::string from;
  SkipMode mode = SkipMode::concat;

  void describe(Fields& f) override {
    f.required("from", from, "The label of a layer before it in the same list, as `down1` in `relu+down1`.",
               {.is_shorthand = true, .since = 2});
    f("mode", mode, "concat puts that layer's channels after the input's.", {.since = 2});
  }
  std::string also_reads() const override { return from; }
  LayerPtr build(LayerSite& site) const override {
    if (!site.labelled.contains(from)) {
      site.fail("no layer before it in its list has the label ", from, "; label one, like relu+", from);
    }
    const std::vector<std::int64_t>& earlier = site.labelled.at(from);
    const std::size_t axis = site.shape.size() == 3 ? 0 : site.shape.size() - 1;
    std::vector<std::int64_t> needed = site.shape;
    if (mode == SkipMode::concat && earlier.size() == needed.size()) needed[axis] = earlier[axis];
    if (earlier != needed) {
      site.fail("cannot join ", shape_text(site.shape), " with the ", shape_text(earlier), " of ", from,
                "; give them one size, by upsampling or with sides that halve evenly");
    }
    if (mode == SkipMode::add) return std::make_unique<Add>();
    site.shape[axis] += earlier[axis];
    return concat_layer(static_cast<std::int64_t>(axis) + 1);
  }
};

}  // namespace

std::vector<Kind> decoder_layer_kinds() { return {kind<UpsampleKeys>(), kind<ConvTransposeKeys>(), kind<SkipKeys>()}; }

}  // namespace trainctl
