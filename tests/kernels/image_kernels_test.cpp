#include <ATen/Parallel.h>

#include "kernels/autograd.h"
#include "kernels/conv.h"
#include "kernels/cpu/conv/wide_winograd.h"
#include "kernels/cpu/norm/batch_norm.h"
#include "kernels/cpu/pointwise/channel_scale.h"
#include "kernels/cpu/threads.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

/// The kernel with one input held fixed, whose gradient is then 0.
Kernel with_frozen(std::size_t index, const Kernel& kernel) {
  return [=](Tensors inputs) {
    const Tensor frozen = std::exchange(inputs[index], inputs[index].detach());
    const Tensor output = kernel(inputs);
    return output.add(frozen.flatten().slice(0, 0, 0).sum().to(output.scalar_type()));
  };
}

/// As `conv2d` calls them, but for any size of image.
Tensor by_wide_winograd(const Tensors& inputs, ConvGeometry geometry, bool relu) {
  const Tensor x = inputs[0].tensor_data();
  const Tensor weight = inputs[1].tensor_data();
  const Tensor output = wide_winograd::conv_forward(x, weight, inputs[2], geometry, relu);
  return with_gradient("", output, inputs, [=](const Tensor& incoming) -> Tensors {
    const Tensor grad = (relu ? incoming.mul(output.gt(0)) : incoming).contiguous(channels_last);
    return {wide_winograd::conv_input_gradient(grad, x, weight, geometry),
            wide_winograd::conv_weight_gradient(grad, x, weight, geometry), grad.sum({0, 2, 3}, false, at::kFloat)};
  });
}

}  // namespace

TEST_CASE("a depthwise convolution matches its twin, with a frozen input or weight too") {
  for_examples(20, [](Draws& draw) {
    const std::int64_t channels = draw.size(2, draw.size(0, 2) == 0 ? 70 : 10);
    const Tensor weight = draw.tensor({channels, 1, draw.size(1, 7), draw.size(1, 7)});
    const ConvGeometry geometry{.stride = draw.size(1, 3),
                                .padding = draw.size(0, 4),
                                .dilation = draw.coin() ? 1 : draw.size(2, 3),
                                .groups = channels};
    const auto side = [&](int axis) {
      return std::max<std::int64_t>(geometry.reach(weight.size(axis)) - (2 * geometry.padding), 1) + draw.size(0, 17);
    };
    const Tensors inputs = {draw.input({draw.size(1, 4), channels, side(2), side(3)}), weight, draw.maybe({channels})};
    const bool relu = draw.coin();
    // The product is a temporary, so backward writes over it.
    const Kernel tuned = [&](const Tensors& t) { return conv2d(t[0].mul(1), t[1], t[2], geometry, relu); };
    const Kernel plain = [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); };
    check_twins_and_nan(tuned, plain, inputs, draw);
    const auto frozen = static_cast<std::size_t>(draw.size(0, 1));
    check_twins(with_frozen(frozen, tuned), with_frozen(frozen, plain), inputs);
  });
}

TEST_CASE("a 1 by 1 convolution of few pixels or of many matches its twin, with a frozen input or weight too") {
  for_examples(12, [](Draws& draw) {
    const std::int64_t side = draw.coin() ? draw.size(1, 3) : draw.size(33, 40);
    const bool is_regular = draw.coin();
    const auto channels = [&] { return draw.size(1, draw.size(0, 3) == 0 ? 2 : 40); };
    const Tensor weight = is_regular ? draw.tensor({8 * draw.size(1, 6), 16 * draw.size(1, 5), 1, 1})
                                     : draw.tensor({channels(), channels(), 1, 1});
    const Tensors inputs = {draw.input({2, weight.size(1), side, side}), weight, draw.maybe({weight.size(0)})};
    const bool relu = draw.coin();
    const Kernel tuned = [&](const Tensors& t) { return conv2d(t[0], t[1], t[2], {}, relu); };
    const Kernel plain = [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], {}, relu); };
    check_twins(tuned, plain, inputs);
    const auto frozen = static_cast<std::size_t>(draw.size(0, 1));
    check_twins(with_frozen(frozen, tuned), with_frozen(frozen, plain), inputs);
  });
}

TEST_CASE("a dilated convolution matches its twin, whether or not the dilation divides the image") {
  for_examples(6, [](Draws& draw) {
    const std::int64_t dilation = draw.size(2, 3);
    const ConvGeometry geometry{.padding = dilation, .dilation = dilation};
    const auto side = [&] { return (8 * dilation) - (draw.coin() ? 0 : draw.size(1, dilation)); };
    const bool relu = draw.coin();
    check_twins([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {draw.input({4, 16, side(), side()}), draw.tensor({15, 16, 3, 3}), draw.maybe({15})});
  });
}

TEST_CASE("Winograd's passes for many channels match their twin, at a stride of 1 and of 2") {
  const int usual = at::get_num_threads();
  for_examples(10, [](Draws& draw) {
    at::set_num_threads(static_cast<int>(draw.size(1, 3)));
    const ConvGeometry geometry{draw.size(1, 2), 1};
    const bool has_many_tiles = draw.size(0, 3) == 0;
    const std::int64_t most_units = has_many_tiles ? 1 : 3;
    const std::int64_t images = has_many_tiles ? draw.size(130, 150) : draw.size(1, 4);
    const std::int64_t most_side = has_many_tiles ? 5 : 19;
    const Tensor x =
        draw.input({images, 32 * draw.size(1, most_units), draw.size(2, most_side), draw.size(2, most_side)});
    const Tensor weight = draw.tensor({32 * draw.size(1, most_units), x.size(1), 3, 3});
    const bool relu = draw.coin();
    check_twins([&](const Tensors& t) { return by_wide_winograd(t, geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {x.contiguous(channels_last), weight, draw.maybe({weight.size(0)})});
  });
  at::set_num_threads(usual);
}

TEST_CASE("conv2d takes Winograd's way for many channels only where that pays, and a NaN stays in its image") {
  const auto suits = [](at::IntArrayRef input, std::int64_t stride) {
    return wide_winograd::suits(empty_floats(input), empty_floats({input[1], input[1], 3, 3}), {stride, 1});
  };
  CHECK(suits({8, 512, 7, 7}, 1));
  CHECK(suits({8, 512, 14, 14}, 2));
  CHECK_FALSE(suits({8, 512, 2, 2}, 1));
  CHECK_FALSE(suits({8, 512, 14, 14}, 3));
  CHECK_FALSE(suits({8, 32, 56, 56}, 1));

  Draws draw(0);
  const Tensor x = draw.tensor({8, 256, 8, 8});
  x[1][5][4][4].fill_(std::nan(""));
  const Tensor is_nan = conv2d(x, draw.tensor({256, 256, 3, 3}), {}, {1, 1}, true).isnan();
  CHECK(is_nan[1].slice(1, 3, 6).slice(2, 3, 6).all().item<bool>());
  CHECK(is_nan.sum().item<std::int64_t>() == is_nan[1].sum().item<std::int64_t>());
}

TEST_CASE("batch norm matches its twin with each activation, and with frozen statistics or parameters") {
  for_examples(40, [](Draws& draw) {
    const std::int64_t channels = draw.size(1, 40);
    const Tensor x = draw.tensor({draw.size(3, 8), channels, draw.size(1, 12), draw.size(2, 12)}).to(draw.type());
    const auto activation = static_cast<NormActivation>(draw.size(0, 4));
    // After a residual these two see a rounded value, which can lie on the other side of a bend.
    const bool may_add =
        draw.type() == at::kFloat || (activation != NormActivation::relu6 && activation != NormActivation::hardswish);
    const Tensor residual = may_add && draw.size(0, 2) == 0 ? draw.tensor(x.sizes()).to(draw.type()) : Tensor();
    const Tensors inputs = {x, residual, draw.tensor({channels}).mul(draw.coin() ? 4 : 64), draw.tensor({channels})};
    const Tensor mean = draw.tensor({channels});
    const Tensor variance = draw.tensor({channels}).abs().add(0.5);
    const bool training = draw.coin();
    const std::int64_t frozen = draw.size(0, 2);
    const auto with_settings = [&](auto norm) {
      Kernel kernel = [=](const Tensors& t) {
        const BatchNormState state{t[2], t[3], mean.to(t[2].dtype(), false, true),
                                   variance.to(t[2].dtype(), false, true)};
        return norm(t[0].mul(1), t[1], state, training, activation);
      };
      if (frozen == 0) return kernel;
      return frozen == 1 ? with_frozen(0, kernel) : with_frozen(2, with_frozen(3, kernel));
    };
    check_twins_and_nan(with_settings(&kernels::batch_norm), with_settings(&plain_batch_norm), inputs, draw);
  });
}

TEST_CASE("scaling channels matches its twin, by sample or for all samples") {
  for_examples(20, [](Draws& draw) {
    const Tensor x = draw.input({draw.size(1, 5), draw.size(1, 70), draw.size(1, 20), draw.size(1, 20)});
    const Tensors inputs = {x, draw.tensor({draw.coin() ? x.size(0) : 1, x.size(1), 1, 1}).to(draw.type())};
    const Kernel tuned = [](const Tensors& t) { return scale_channels(t[0].contiguous(channels_last), t[1]); };
    const Kernel plain = [](const Tensors& t) { return plain_scale_channels(t[0], t[1]); };
    check_twins_and_nan(tuned, plain, inputs, draw);
    const auto frozen = static_cast<std::size_t>(draw.size(0, 1));
    check_twins(with_frozen(frozen, tuned), with_frozen(frozen, plain), inputs);
  });
}

}  // namespace trainctl::test
