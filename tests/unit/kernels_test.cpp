#include "kernels/vector_targets.h"
// It must come after that.
#include <ATen/core/grad_mode.h>
#include <hwy/highway.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <limits>

#include "kernels/attention.h"
#include "kernels/autograd.h"
#include "kernels/batch_norm.h"
#include "kernels/conv.h"
#include "kernels/cpu.h"
#include "kernels/gelu.h"
#include "kernels/linear.h"
#include "kernels/pool.h"
#include "kernels/update.h"
#include "kernels/winograd.h"
#include "support.h"
#include "tensors.h"

namespace trainctl::test {
namespace {

using namespace kernels;
using Function = std::function<Tensor(const Tensors&)>;

constexpr double tolerance = 2e-5;
constexpr std::int64_t examples = 40;

/// Seeded sizes, switches and tensors for one example.
class Draws {
 public:
  explicit Draws(std::int64_t seed) : key_(seed) {}

  std::int64_t size(std::int64_t least, std::int64_t most) { return least + key_.below(count_++, most - least + 1); }
  bool coin() { return size(0, 1) == 1; }
  Tensor tensor(at::IntArrayRef shape) { return normal(shape, key_.with(count_++)); }
  Tensor maybe(at::IntArrayRef shape) { return coin() ? tensor(shape) : Tensor(); }

 private:
  RandomKey key_;
  std::int64_t count_ = 0;
};

/// Compares the value and every gradient of a float32 kernel with those of its twin in float64.
void check_twins(const Function& tuned, const Function& plain, const Tensors& inputs, double limit = tolerance) {
  Tensors singles;
  Tensors doubles;
  for (const Tensor& input : inputs) {
    singles.push_back(input.defined() ? input.clone().requires_grad_() : input);
    doubles.push_back(input.defined() ? input.to(at::kDouble).requires_grad_() : input);
  }
  const Tensor actual = tuned(singles);
  const Tensor expected = plain(doubles);
  REQUIRE(distance(actual, expected) < limit);
  // Where rounding decides which side of a ReLU a value falls on, the gradient is anyone's guess.
  const Tensor upstream = normal(actual.sizes(), RandomKey(7)).mul(actual.eq(0).eq(expected.eq(0)));
  actual.backward(upstream);
  expected.backward(upstream.to(at::kDouble));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    CAPTURE(i);
    if (inputs[i].defined()) CHECK(distance(singles[i].grad(), doubles[i].grad()) < limit);
  }
}

/// Makes Highway's kernels use one instruction set.
struct OnlyTarget {
  explicit OnlyTarget(std::int64_t target) : name(hwy::TargetName(target)) { hwy::SetSupportedTargetsForTest(target); }
  OnlyTarget(OnlyTarget&&) = delete;
  ~OnlyTarget() { hwy::SetSupportedTargetsForTest(0); }
  std::string name;
};

/// As `conv2d` calls them, but for any shape.
Tensor by_winograd(const Tensors& inputs, ConvGeometry geometry, bool relu) {
  const Tensor x = inputs[0].tensor_data();
  const Tensor weight = inputs[1].tensor_data();
  const Tensor output = winograd::conv_forward(x, weight, inputs[2], geometry, relu);
  return with_gradient("", output, inputs, [=](const Tensor& incoming) -> Tensors {
    const Tensor grad = (relu ? incoming.mul(output.gt(0)) : incoming).contiguous(at::MemoryFormat::ChannelsLast);
    return {winograd::conv_input_gradient(grad, x, weight, geometry),
            winograd::conv_weight_gradient(grad, x, weight, geometry), grad.sum({0, 2, 3})};
  });
}

BatchNormState norm_state(const Tensor& weight, const Tensor& bias) {
  const Tensor running = normal(weight.sizes(), RandomKey(3)).to(weight.scalar_type());
  return {weight, bias, running, running.abs().add(0.5), 0.3};
}

}  // namespace

TEST_CASE("linear matches its twin with either matmul library") {
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    const std::int64_t inputs = draw.size(1, seed % 4 == 0 ? 2 : 300);
    const std::int64_t outputs = draw.size(1, seed % 5 == 0 ? 2 : 300);
    const Tensor x = draw.coin() ? draw.tensor({draw.size(1, seed % 3 == 0 ? 2 : 200), inputs})
                                 : draw.tensor({3, inputs, 5}).transpose(1, 2);
    const bool relu = draw.coin();
    const auto library = draw.coin() && onednn::is_available() ? MatmulLibrary::onednn : MatmulLibrary::libtorch;
    check_twins(
        [&](const Tensors& t) { return linear(t[0], t[1], t[2], relu, library); },
        [&](const Tensors& t) { return plain_linear(t[0], t[1], t[2], relu); },
        {x, draw.coin() ? draw.tensor({outputs, inputs}) : draw.tensor({inputs, outputs}).t(), draw.maybe({outputs})});
  }
}

TEST_CASE("Winograd's three passes match their twin on every instruction set") {
  const OnlyTarget target(GENERATE(from_range(hwy::SupportedAndGeneratedTargets())));
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(target.name, seed);
    Draws draw(seed);
    const ConvGeometry geometry{1, draw.size(0, 2)};
    const std::int64_t most_channels = seed % 8 == 0 ? 140 : 40;
    const std::int64_t least_side = geometry.padding == 0 ? 3 : 1;
    const Tensor x = draw.tensor({draw.size(1, 7), draw.size(1, most_channels), draw.size(least_side, 19),
                                  draw.size(least_side, 19)})
                         .mul(seed % 3 == 0 ? 1e15 : 1)
                         .contiguous(at::MemoryFormat::ChannelsLast);
    const Tensor weight = draw.tensor({draw.size(1, most_channels), x.size(1), 3, 3});
    const bool relu = draw.coin();
    check_twins([&](const Tensors& t) { return by_winograd(t, geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {x, weight, draw.maybe({weight.size(0)})});
  }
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

TEST_CASE("attention matches its twin on every instruction set") {
  const OnlyTarget target(GENERATE(from_range(hwy::SupportedAndGeneratedTargets())));
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(target.name, seed);
    Draws draw(seed);
    const bool is_packed = draw.coin();
    const std::int64_t samples = draw.size(1, 4);
    const std::int64_t positions = draw.size(2, seed % 4 == 0 ? 4 : 100);
    const std::int64_t width = 16 * draw.size(1, 5);
    AttentionSettings settings{.key_heads = draw.size(1, 3),
                               .scale = seed % 5 == 0 && positions > 20 ? 1 : 0.1,
                               .causal = draw.coin(),
                               .dropout = draw.coin() ? 0.25 : 0,
                               .key = RandomKey(seed)};
    settings.heads = settings.key_heads * (is_packed ? 1 : draw.size(1, 3));
    if (draw.coin()) {
      settings.mask = draw.tensor({samples, positions}).gt(-0.5);
      settings.mask.slice(1, 0, 2).fill_(true);
    }
    const auto some = [&](std::int64_t heads) { return draw.tensor({samples, positions, heads * width}); };
    check_twins([&](const Tensors& t) { return attention(t, settings); },
                [&](const Tensors& t) { return plain_attention(t, settings); },
                is_packed ? Tensors{some(3 * settings.heads)}
                          : Tensors{some(settings.heads), some(settings.key_heads), some(settings.key_heads)});
  }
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

TEST_CASE("GELU matches its twin in both forms, near zero and far from it") {
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    const bool by_tanh = draw.coin();
    const Tensor x =
        draw.tensor({draw.size(1, 300), draw.size(8, 300)}).mul(std::pow(10.0, static_cast<double>(draw.size(-3, 3))));
    check_twins([&](const Tensors& t) { return kernels::gelu(t[0], by_tanh); },
                [&](const Tensors& t) { return plain_gelu(t[0], by_tanh); }, {x}, 2e-6);
  }
}

TEST_CASE("convolution matches its twin") {
  for (std::int64_t seed = 0; seed < 10 * examples; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    const std::int64_t kernel = draw.size(1, 5);
    const std::int64_t inputs = draw.size(1, seed % 3 == 0 ? 1 : 20);
    const std::int64_t outputs = draw.size(1, seed % 7 == 0 ? 1 : 35);
    const ConvGeometry geometry{draw.size(1, 3), draw.size(0, kernel / 2)};
    const bool relu = draw.coin();
    const Tensor x = draw.tensor({draw.size(1, 5), inputs, draw.size(kernel, 13), draw.size(kernel, 13)});
    check_twins([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], geometry, relu); },
                [&](const Tensors& t) { return plain_conv2d(t[0], t[1], t[2], geometry, relu); },
                {x, draw.tensor({outputs, inputs, kernel, kernel}), draw.maybe({outputs})});
  }
}

TEST_CASE("batch norm with a residual and a ReLU matches its twin, running statistics included") {
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    const std::int64_t channels = draw.size(1, seed % 4 == 0 ? 300 : 20);
    const Tensor x = draw.tensor({draw.size(3, 20), channels, draw.size(1, 24), draw.size(2, 24)});
    const Tensors inputs = {x, draw.maybe(x.sizes()), draw.tensor({channels}), draw.tensor({channels})};
    const bool relu = draw.coin();
    BatchNormState tuned;
    BatchNormState plain;
    check_twins(
        [&](const Tensors& t) { return batch_norm(t[0], t[1], tuned = norm_state(t[2], t[3]), true, relu); },
        [&](const Tensors& t) { return plain_batch_norm(t[0], t[1], plain = norm_state(t[2], t[3]), true, relu); },
        inputs);
    CHECK(distance(tuned.running_mean, plain.running_mean) < tolerance);
    CHECK(distance(tuned.running_var, plain.running_var) < tolerance);

    const at::NoGradGuard no_grad;
    CHECK(distance(batch_norm(x, inputs[1], tuned, false, relu), plain_batch_norm(x, inputs[1], tuned, false, relu)) <
          tolerance);
  }
}

TEST_CASE("batch norm keeps its digits when the mean is a thousand times the spread") {
  Draws draw(1);
  check_twins([](const Tensors& t) { return batch_norm(t[0], {}, norm_state(t[1], t[2]), true, false); },
              [](const Tensors& t) { return plain_batch_norm(t[0], {}, norm_state(t[1], t[2]), true, false); },
              {draw.tensor({64, 3, 32, 32}).add(1000), draw.tensor({3}), draw.tensor({3})}, 1e-4);
}

TEST_CASE("a NaN goes through batch norm's ReLU, so that divergence shows") {
  Draws draw(1);
  const Tensor x = draw.tensor({2, 3, 4, 4});
  x.data_ptr<float>()[17] = std::numeric_limits<float>::quiet_NaN();
  CHECK(batch_norm(x, {}, norm_state(draw.tensor({3}), draw.tensor({3})), true, true).isnan().sum().item<int>() ==
        2 * 4 * 4);
}

TEST_CASE("adaptive pooling matches its twin, where windows overlap too") {
  for (std::int64_t seed = 0; seed < examples; ++seed) {
    CAPTURE(seed);
    Draws draw(seed);
    const std::int64_t side = draw.size(1, 5);
    check_twins([&](const Tensors& t) { return adaptive_avg_pool(t[0], side); },
                [&](const Tensors& t) { return plain_adaptive_avg_pool(t[0], side); },
                {draw.tensor({draw.size(1, 9), draw.size(1, 40), draw.size(1, 25), draw.size(1, 25)})});
  }
}

TEST_CASE("fused updates match their twins over odd sizes") {
  const Decay decay{0.1, 0.99};
  const std::vector<std::pair<UpdateRule, int>> rules = {{SgdRule{decay, 0.1}, 0},
                                                         {SgdRule{decay, 0.1, 0.9, 1, true}, 1},
                                                         {AdamRule{decay, 0.9, 0.99, 0.1, 2, 1e-3}, 2},
                                                         {AdamRule{decay, 0.9, 0.5, 0.1, 2, 1e-3}, 3},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3}, 1},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3, 0.5}, 2},
                                                         {RmsPropRule{decay, 0.1, 0.9, 1e-3, 0.5, true}, 3}};
  Draws draw(1);
  std::vector<Update> tuned;
  std::vector<Update> plain;
  std::vector<Update> library;
  for (const auto& [rule, slots] : rules) {
    for (const std::int64_t size : {1, 17, 40'003}) {
      const Update& update = tuned.emplace_back(draw.tensor({size}), draw.tensor({size}), Tensors(), rule);
      plain.push_back({update.weights.to(at::kDouble), update.grad.to(at::kDouble), {}, rule});
      for (int slot = 0; slot < slots; ++slot) {
        plain.back().slots.push_back(
            tuned.back()
                .slots.emplace_back(draw.tensor({size}).sigmoid().div(slot + 1).add(slot == 0 ? 1 : 0))
                .to(at::kDouble));
      }
    }
  }
  for (const Update& update : tuned) {
    Update& copy = library.emplace_back(update.weights.clone(), update.grad.clone(), Tensors(), update.rule);
    for (const Tensor& slot : update.slots) copy.slots.push_back(slot.clone());
  }
  const Tensor half = tuned[0].weights.new_full({}, 0.5).to(at::kDouble);
  // One of the three first takes a skipped step, which must change nothing.
  const auto skipping = GENERATE(0, 1, 2);
  int turn = 0;
  for (const auto& [apply, updates] :
       {std::pair(&apply_updates, &tuned), {&apply_library_updates, &library}, {&plain_apply_updates, &plain}}) {
    if (turn++ == skipping) apply(*updates, {half, half.gt(0)});
    apply(*updates, {half, skipping == 0 ? Tensor() : half.lt(0)});
  }
  for (std::size_t i = 0; i < tuned.size(); ++i) {
    CAPTURE(i);
    CHECK(distance(tuned[i].weights, plain[i].weights) < 1e-6);
    CHECK(distance(library[i].weights, plain[i].weights) < 1e-6);
    for (std::size_t slot = 0; slot < tuned[i].slots.size(); ++slot) {
      CHECK(distance(tuned[i].slots[slot], plain[i].slots[slot]) < 1e-6);
      CHECK(distance(library[i].slots[slot], plain[i].slots[slot]) < 1e-6);
    }
  }
}

TEST_CASE("the gradient norm is finite exactly when every element is") {
  Draws draw(1);
  const std::vector<Tensor> tensors = {draw.tensor({3}).mul(1e30), draw.tensor({100'003}), draw.tensor({5, 7}).t()};
  CHECK_THAT(total_norm(tensors).item<double>(), WithinRel(plain_total_norm(tensors).item<double>(), 1e-12));
  CHECK_THAT(total_norm(std::span(tensors).subspan(1)).item<double>(),
             WithinRel(plain_total_norm(std::span(tensors).subspan(1)).item<double>(), 1e-12));
  CHECK(distance(library_total_norm(std::span(tensors).subspan(1)), plain_total_norm(std::span(tensors).subspan(1))) <
        1e-5);
  tensors[1].data_ptr<float>()[100'002] = std::numeric_limits<float>::infinity();
  CHECK_FALSE(std::isfinite(total_norm(tensors).item<double>()));
}

TEST_CASE("a dropout mask drops its share and keeps the mean") {
  const Tensor mask = dropout_mask({1000, 100}, RandomKey(1), 0.25);
  CHECK_THAT(mask.eq(0).sum().item<double>() / 1e5, WithinAbs(0.25, 0.006));  // Four standard deviations.
  CHECK_THAT(mask.max().item<double>(), WithinRel(1 / 0.75, 1e-6));
}

}  // namespace trainctl::test
