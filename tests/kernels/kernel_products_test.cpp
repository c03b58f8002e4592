#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>

#include "kernels/attention.h"
#include "kernels/autograd.h"
#include "kernels/conv.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/norm/batch_norm.h"
#include "kernels/cpu/threads.h"
#include "kernels/linear.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

/// As `conv2d` calls them, but for any shape.
Tensor by_winograd(const Tensors& inputs, ConvGeometry geometry, bool relu) {
  const Tensor x = inputs[0].tensor_data();
  const Tensor weight = inputs[1].tensor_data();
  const Tensor output = winograd::conv_forward(x, weight, inputs[2], geometry, relu);
  return with_gradient("", output, inputs, [=](const Tensor& incoming) -> Tensors {
    const Tensor grad = (relu ? incoming.mul(output.gt(0)) : incoming).contiguous(at::MemoryFormat::ChannelsLast);
    return {winograd::conv_input_gradient(grad, x, weight, geometry),
            winograd::conv_weight_gradient(grad, x, weight, geometry), grad.sum({0, 2, 3}, false, at::kFloat)};
  });
}

}  // namespace

TEST_CASE("linear matches its twin with each matmul library") {
  for_examples(45, [](Draws& draw) {
    const std::int64_t inputs = draw.size(1, draw.size(0, 3) == 0 ? 2 : 600);
    const std::int64_t outputs = draw.size(1, draw.size(0, 4) == 0 ? 2 : 300);
    const Tensor x = draw.coin() ? draw.input({draw.size(1, draw.size(0, 2) == 0 ? 2 : 300), inputs})
                                 : draw.input({3, inputs, 5}).transpose(1, 2);
    const bool relu = draw.coin();
    const MatmulLibrary library = draw.size(0, 4) > 0 ? MatmulLibrary::own : MatmulLibrary::libtorch;
    const Tensors operands = {x, draw.coin() ? draw.tensor({outputs, inputs}) : draw.tensor({inputs, outputs}).t(),
                              draw.maybe({outputs})};
    const auto tuned = [&](const Tensors& t) { return linear(t[0], t[1], t[2], relu, library); };
    const auto plain = [&](const Tensors& t) { return plain_linear(t[0], t[1], t[2], relu); };
    check_twins(tuned, plain, operands);
    if (library != MatmulLibrary::libtorch) check_nan(tuned, plain, operands, draw);
  });
}

TEST_CASE("linear matches its twin with weights that are too large for the cache") {
  Draws draw(1);
  check_twins([](const Tensors& t) { return linear(t[0], t[1], t[2], false); },
              [](const Tensors& t) { return plain_linear(t[0], t[1], t[2], false); },
              {draw.tensor({257, 1031}), draw.tensor({1027, 1031}), draw.tensor({1027})});
}

TEST_CASE("our own product has the same bits on any number of threads") {
  Draws draw(2);
  const Tensor x = draw.tensor({GENERATE(37, 401), 300});
  const Tensor weight = draw.tensor({203, 300});
  const int usual = at::get_num_threads();
  Tensors results;
  for (const int threads : {1, 2, 5, usual}) {
    at::set_num_threads(threads);
    results.push_back(linear(x, weight, {}, false, MatmulLibrary::own));
    CHECK(results.back().equal(results.front()));
  }
}

TEST_CASE("under autocast, products round float32 operands to bfloat16 as their twins do") {
  // Of 1 + 1/512, bfloat16 keeps 1. So a sum of these less as many ones is 0, and in float32 it is not.
  const auto nearly_cancelling = [](at::IntArrayRef shape) {
    const Tensor values = empty_floats(shape).fill_(1 + 0x1p-9);
    values.chunk(2, 1)[0].fill_(-1);
    return values;
  };
  const bool is_in_weights = GENERATE(false, true);
  const auto check = [&](at::IntArrayRef input, at::IntArrayRef weight, const Kernel& kernel) {
    CAPTURE(input, is_in_weights);
    const Tensors operands = {is_in_weights ? empty_floats(input).fill_(1) : nearly_cancelling(input),
                              is_in_weights ? nearly_cancelling(weight) : empty_floats(weight).fill_(1)};
    CHECK(kernel(operands).min().item<double>() > 1e-3);
    const Autocast precision(at::kCPU, at::kBFloat16);
    const Tensor result = kernel(operands);
    CHECK(result.scalar_type() == at::kBFloat16);
    CHECK(result.abs().max().item<double>() < 1e-4);
  };
  check({5, 8}, {3, 8}, [](const Tensors& t) { return linear(t[0], t[1], {}, false); });
  const auto convolve = [](const Tensors& t) { return conv2d(t[0], t[1], {}, {}, false); };
  check({2, 2, 9, 9}, {5, 2, 3, 3}, convolve);
  check({2, 8, 9, 9}, {5, 8, 1, 1}, convolve);
  check({256, 16, 10, 10}, {16, 16, 3, 3}, convolve);
}

TEST_CASE("Winograd's three passes match their twin") {
  for_examples(25, [](Draws& draw) {
    const ConvGeometry geometry{1, draw.size(0, 2)};
    const std::int64_t most_channels = draw.size(0, 7) == 0 ? 140 : 40;
    const std::int64_t least_side = geometry.padding == 0 ? 3 : 1;
    const Tensor x =
        draw.input({draw.size(1, 7), draw.size(1, most_channels), draw.size(least_side, 19), draw.size(least_side, 19)})
            .contiguous(at::MemoryFormat::ChannelsLast);
    const Tensor weight = draw.tensor({draw.size(1, most_channels), x.size(1), 3, 3});
    const bool relu = draw.coin();
    check_twins([&](const Tensors& t) { return by_winograd(t, geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {x, weight, draw.maybe({weight.size(0)})});
  });
}

TEST_CASE("a convolution does not hold a batch norm's output, and matches its twin without it") {
  const bool changes_it = GENERATE(false, true);
  const auto block = [&](auto norm, auto convolve) {
    return [=](const Tensors& t) {
      Tensor normal = norm(t[0], {}, {t[1], t[2], t[1].detach().clone(), t[1].detach().abs()}, true,
                           changes_it ? NormActivation::none : NormActivation::relu);
      if (changes_it) normal.mul_(2);
      Tensor output = convolve(normal, t[3], {}, {1, 1}, false);
      if (t[0].scalar_type() == at::kFloat) {
        CHECK(normal.storage().use_count() == (changes_it ? 2 : 1));
      }
      return output;
    };
  };
  Draws draw(3);
  check_twins(block(&kernels::batch_norm, &kernels::conv2d), block(&plain_batch_norm, &plain_conv2d),
              {draw.tensor({5, 9, 7, 6}), draw.tensor({9}), draw.tensor({9}), draw.tensor({4, 9, 3, 3})});
}

TEST_CASE("conv2d takes Winograd's way only where that pays, and a NaN stays in its image") {
  const auto suits = [](at::IntArrayRef input, std::int64_t outputs, std::int64_t stride = 1) {
    return winograd::suits(empty_floats(input), empty_floats({outputs, input[1], 3, 3}), {stride, 1});
  };
  CHECK(suits({256, 16, 16, 16}, 32));
  CHECK_FALSE(suits({256, 3, 16, 16}, 32));
  CHECK_FALSE(suits({256, 16, 16, 16}, 32, 2));
  CHECK_FALSE(suits({1, 16, 8, 8}, 32));

  Draws draw(0);
  const Tensor x = draw.tensor({256, 16, 16, 16});
  x[1][5][7][7].fill_(std::nan(""));
  const Tensor is_nan = conv2d(x, draw.tensor({32, 16, 3, 3}), {}, {1, 1}, true).isnan();
  CHECK(is_nan[1].slice(1, 6, 9).slice(2, 6, 9).all().item<bool>());
  CHECK(is_nan.sum().item<std::int64_t>() == is_nan[1].sum().item<std::int64_t>());
}

TEST_CASE("convolution matches its twin") {
  for_examples(150, [](Draws& draw) {
    const std::int64_t kernel = draw.size(1, 5);
    const std::int64_t inputs = draw.size(1, draw.size(0, 2) == 0 ? 1 : 20);
    const std::int64_t outputs = draw.size(1, draw.size(0, 6) == 0 ? 1 : 35);
    const ConvGeometry geometry{draw.size(1, 3), draw.size(0, kernel / 2)};
    const bool relu = draw.coin();
    const std::int64_t least_side = std::max<std::int64_t>(kernel - (2 * geometry.padding), 1);
    const Tensor x = draw.input({draw.size(1, 5), inputs, draw.size(least_side, 13), draw.size(least_side, 13)});
    check_twins([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {x, draw.tensor({outputs, inputs, kernel, kernel}), draw.maybe({outputs})});
  });
}

TEST_CASE("with frozen weights, a convolution and a product match their twins and keep NaN through the ReLU") {
  for_examples(6, [](Draws& draw) {
    // The gradient that the weight gets is 0.
    const auto frozen = [](auto kernel) {
      return [=](const Tensors& t) {
        const Tensor output = kernel(t[0], t[1].detach());
        return output.add(t[1].sum().mul(0).to(output.scalar_type()));
      };
    };
    const ConvGeometry geometry{2, 1};
    check_twins_and_nan(
        frozen([&](const Tensor& x, const Tensor& w) { return conv2d(x, w, {}, geometry, true); }),
        frozen([&](const Tensor& x, const Tensor& w) { return plain_conv2d(x, w, {}, geometry, true); }),
        {draw.input({3, 9, 8, 8}), draw.tensor({draw.size(1, 20), 9, 3, 3})}, draw);
    check_twins_and_nan(frozen([](const Tensor& x, const Tensor& w) { return linear(x, w, {}, true); }),
                        frozen([](const Tensor& x, const Tensor& w) { return plain_linear(x, w, {}, true); }),
                        {draw.input({draw.size(1, 12), 30}), draw.tensor({17, 30})}, draw);
  });
}

TEST_CASE("the convolution of a network's own input matches its twin") {
  for_examples(40, [](Draws& draw) {
    const std::int64_t kernel = draw.size(1, 7);
    const ConvGeometry geometry{draw.size(1, 4), draw.size(0, kernel - 1)};
    const bool relu = draw.coin();
    const Tensor x = draw.input({draw.size(1, 9), draw.size(1, 4), draw.size(kernel, 30), draw.size(kernel, 30)})
                         .contiguous(draw.coin() ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
    const Tensor weight = draw.tensor({draw.size(1, 70), x.size(1), kernel, kernel});
    // The gradient that the first input gets is 0.
    const auto with_fixed_input = [&](auto convolve) {
      return [=](const Tensors& t) {
        const Tensor output = convolve(t[0].detach(), t[1], t[2], geometry, relu);
        return output.add(t[0].flatten().slice(0, 0, 0).sum());
      };
    };
    check_twins_and_nan(with_fixed_input(conv2d), with_fixed_input(plain_conv2d),
                        {x, weight, draw.maybe({weight.size(0)})}, draw);
  });
}

TEST_CASE("attention matches its twin") {
  for_examples(25, [](Draws& draw) {
    const bool is_packed = draw.coin();
    const std::int64_t samples = draw.size(1, 4);
    const std::int64_t positions = draw.size(2, draw.size(0, 3) == 0 ? 4 : 100);
    const std::int64_t width = 16 * draw.size(1, 5);
    AttentionSettings settings{.key_heads = draw.size(1, 3),
                               .scale = draw.size(0, 4) == 0 && positions > 20 ? 1 : 0.1,
                               .causal = draw.coin(),
                               .dropout = draw.coin() ? 0.25 : 0,
                               .key = RandomKey(positions)};
    settings.heads = settings.key_heads * (is_packed ? 1 : draw.size(1, 3));
    if (draw.coin()) {
      settings.mask = draw.tensor({samples, positions}).gt(-0.5);
      settings.mask.slice(1, 0, 2).fill_(true);
    }
    if (positions % 3 == 0) settings.soft_cap = 2;
    const auto some = [&](std::int64_t heads) {
      return draw.tensor({samples, positions, heads * width}).to(draw.type());
    };
    check_twins([&](const Tensors& t) { return attention(t, settings); },
                [&](const Tensors& t) { return plain_attention(t, settings); },
                is_packed ? Tensors{some(3 * settings.heads)}
                          : Tensors{some(settings.heads), some(settings.key_heads), some(settings.key_heads)});
  });
}

TEST_CASE("attention matches its twin on packed samples, and with a window and a bias") {
  for_examples(20, [](Draws& draw) {
    const std::int64_t positions = draw.size(3, 110);
    const std::int64_t width = 16 * draw.size(1, 2);
    AttentionSettings settings{.key_heads = draw.size(1, 2),
                               .scale = 0.2,
                               .soft_cap = positions % 3 == 0 ? 2.0 : 0.0,
                               .causal = draw.coin(),
                               .window = draw.coin() ? draw.size(3, 40) : 0,
                               .dropout = draw.coin() ? 0.25 : 0,
                               .key = RandomKey(positions)};
    settings.heads = settings.key_heads * draw.size(1, 2);
    std::vector<std::int64_t> offsets = {0, draw.size(3, positions)};
    for (int more = 0; more < 2; ++more) {
      offsets.push_back(offsets.back() + (draw.coin() ? draw.size(1, positions) : 0));
    }
    if (draw.size(0, 3) > 0) settings.packing = {.offsets = at::tensor(offsets, at::kLong), .positions = positions};
    if (draw.coin()) {
      // Every window keeps a key.
      settings.mask = draw.tensor({3, positions}).gt(0);
      settings.mask.slice(1, 0, positions, 2).fill_(true);
    }
    const auto some = [&](std::int64_t heads) {
      const Tensor values =
          settings.packing ? draw.tensor({offsets.back(), heads * width}) : draw.tensor({3, positions, heads * width});
      return values.to(draw.type());
    };
    const auto with_bias = [&](auto kernel) {
      return [&settings, kernel](const Tensors& t) {
        AttentionSettings own = settings;
        own.bias = t[3];
        return kernel({t[0], t[1], t[2]}, own);
      };
    };
    const Tensor bias = draw.maybe({settings.heads, (2 * positions) - 1});
    check_twins(with_bias(attention), with_bias(plain_attention),
                {some(settings.heads), some(settings.key_heads), some(settings.key_heads), bias});
  });
}

TEST_CASE("attention skips the queries after a sample's last wanted one, and no other result changes") {
  Draws draw(0);
  const Tensor wanted = draw.tensor({2, 100}).new_ones({2, 100}, at::kBool);
  wanted[1].slice(0, 33).fill_(false);
  const Tensor input = draw.tensor({2, 100, 48});
  const Tensor upstream = draw.tensor({2, 100, 16}).mul(wanted.unsqueeze(2));
  const auto run = [&](const Tensor& flags) {
    const Tensor own = input.clone().requires_grad_();
    const Tensor output = attention({own}, {.causal = true, .wanted = flags});
    output.backward(upstream);
    return std::pair(output.detach(), own.grad());
  };
  const auto [whole, whole_gradient] = run(Tensor());
  const auto [cut, cut_gradient] = run(wanted);
  CHECK(cut.mul(wanted.unsqueeze(2)).equal(whole.mul(wanted.unsqueeze(2))));
  CHECK(cut_gradient.equal(whole_gradient));
  CHECK(cut[1].slice(0, 64).eq(0).all().item<bool>());
}

TEST_CASE("attention passes a NaN on to later queries alone, and makes none for a row without keys") {
  Draws draw(0);
  const Tensors inputs = {draw.tensor({2, 40, 16}), draw.tensor({2, 40, 16}), draw.tensor({2, 40, 16})};
  inputs[1][0][21][3].fill_(std::nan(""));
  const Tensor mask = inputs[0].new_ones({2, 40}, at::kBool);
  mask[1].zero_();
  const Tensor is_nan = attention(inputs, {.causal = true, .mask = mask}).isnan();
  CHECK(is_nan[0].slice(0, 21).all().item<bool>());
  CHECK(is_nan.sum().item<std::int64_t>() == std::int64_t{19} * 16);
}

}  // namespace trainctl::test
