#include <ATen/core/grad_mode.h>
#include <ATen/ops/cross_entropy_loss.h>

#include <atomic>

#include "kernels/cpu/loss/cross_entropy.h"
#include "kernels/cpu/norm/batch_norm.h"
#include "kernels/cpu/norm/row_norm.h"
#include "kernels/cpu/pointwise/dropout.h"
#include "kernels/cpu/pointwise/gates.h"
#include "kernels/cpu/pool/average_pool.h"
#include "kernels/cpu/pool/max_pool.h"
#include "kernels/cpu/threads.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

BatchNormState norm_state(const Tensor& weight, const Tensor& bias) {
  const Tensor running = normal(weight.sizes(), RandomKey(3)).to(weight.scalar_type());
  return {weight, bias, running, running.abs().add(0.5), 0.3};
}

}  // namespace

TEST_CASE("conversion to bfloat16 matches its twin, ties and special values included") {
  for_examples(3, [](Draws& draw) {
    const Tensor values = normal({draw.size(8, 70'000)}, RandomKey(1));
    for (std::int64_t i = 0;
         const double special : {1 + 0x1p-8, 1 + 0x3p-8, 3.4e38, HUGE_VAL, -HUGE_VAL, std::nan("")}) {
      values[i++].fill_(special);
    }
    const Tensor lower = converted(values, at::kBFloat16);
    CHECK(lower.allclose(values.to(at::kBFloat16), 0, 0, true));
    CHECK(converted(lower, at::kFloat).allclose(lower.to(at::kFloat), 0, 0, true));
  });
}

TEST_CASE("only memory that nothing else holds is spare") {
  const Tensor alone = empty_floats({4});
  CHECK(spare_like(alone).is_alias_of(alone));
  const Tensor view = alone.tensor_data().slice(0, 1);
  CHECK_FALSE(spare_like(alone).is_alias_of(alone));
}

TEST_CASE("threads that help each other do every piece once") {
  for (const int threads : {1, 2, 7}) {
    for (const std::int64_t size : {0, 1, 5, 1003}) {
      std::vector<std::atomic<int>> visits(static_cast<std::size_t>(size));
      run_pieces(threads, size, 3, [&](Part piece) {
        for (std::int64_t i = piece.begin; i < piece.end; ++i) ++visits.at(static_cast<std::size_t>(i));
      });
      CHECK(std::count(visits.begin(), visits.end(), 1) == size);
    }
  }
}

TEST_CASE("GELU and SiLU match their twins") {
  for_examples(25, [](Draws& draw) {
    const auto gate = static_cast<Gate>(draw.size(0, 2));
    Tensor x =
        draw.tensor({draw.size(1, 30), draw.size(8, 300), 2, 5}).mul(std::exp2(draw.size(-10, 10))).to(draw.type());
    if (draw.coin()) x = x.contiguous(at::MemoryFormat::ChannelsLast);
    check_twins_and_nan([&](const Tensors& t) { return gated(t[0], gate); },
                        [&](const Tensors& t) { return plain_gated(t[0], gate); }, {x}, draw, 2e-6);
  });
}

TEST_CASE("layer norm and RMS norm match their twins") {
  for_examples(25, [](Draws& draw) {
    const std::int64_t width = draw.size(3, draw.coin() ? 20 : 800);
    const Tensor x = draw.coin() ? draw.input({draw.size(1, 200), width}) : draw.input({3, width, 5}).transpose(1, 2);
    check_twins_and_nan([](const Tensors& t) { return kernels::layer_norm(t[0], t[1], t[2], 1e-2); },
                        [](const Tensors& t) { return plain_layer_norm(t[0], t[1], t[2], 1e-2); },
                        {x, draw.tensor({width}), draw.maybe({width})}, draw);
    check_twins_and_nan([](const Tensors& t) { return kernels::rms_norm(t[0], t[1], 1e-2); },
                        [](const Tensors& t) { return plain_rms_norm(t[0], t[1], 1e-2); }, {x, draw.tensor({width})},
                        draw);
  });
}

TEST_CASE("cross-entropy matches its twin, with smoothing and ignored rows") {
  for_examples(25, [](Draws& draw) {
    const Tensor scores = draw.input({draw.size(1, 100), draw.size(1, draw.coin() ? 20 : 3000)});
    const Tensor targets = scores.new_empty({scores.size(0)}, at::kLong);
    const bool ignores_some = draw.coin();
    for (std::int64_t row = 0; row < scores.size(0); ++row) {
      targets[row].fill_(ignores_some && draw.coin() ? ignored_target : draw.size(0, scores.size(1) - 1));
    }
    const double smoothing = draw.coin() ? 0.2 : 0;
    REQUIRE(suits_cross_entropy(scores, targets));
    check_twins_and_nan([&](const Tensors& t) { return summed_cross_entropy(t[0].mul(1), targets, smoothing); },
                        [&](const Tensors& t) {
                          return at::cross_entropy_loss(t[0], targets, {}, at::Reduction::Sum, ignored_target,
                                                        smoothing);
                        },
                        {scores}, draw);
  });
}

TEST_CASE("cross-entropy takes a class that is ruled out, and leaves one that does not exist to its twin") {
  const Tensor scores = empty_floats({1, 3}).zero_();
  scores[0][1].fill_(-HUGE_VAL);
  const Tensor targets = scores.new_zeros({1}, at::kLong);
  CHECK_THAT(summed_cross_entropy(scores, targets, 0).item<double>(), WithinRel(std::numbers::ln2, 1e-6));
  CHECK_FALSE(suits_cross_entropy(scores, targets.add(3)));
  CHECK_FALSE(suits_cross_entropy(scores, targets.sub(1)));
}

TEST_CASE("dropout with a residual matches its twin") {
  for_examples(15, [](Draws& draw) {
    const Tensor x = draw.input({draw.size(1, 200), draw.size(1, 300)});
    const double rate = draw.coin() ? 0.3 : 0;
    check_twins_and_nan([&](const Tensors& t) { return kernels::dropout(t[0], t[1], RandomKey(5), rate); },
                        [&](const Tensors& t) {
                          const Tensor thinned = plain_dropout(t[0], RandomKey(5), rate);
                          return t[1].defined() ? thinned.add(t[1]) : thinned;
                        },
                        {x, draw.maybe(x.sizes())}, draw);
  });
}

TEST_CASE("a dropout mask drops its share and keeps the mean") {
  const Tensor mask = dropout_mask({1000, 100}, RandomKey(1), 0.25);
  CHECK_THAT(mask.eq(0).sum().item<double>() / 1e5, WithinAbs(0.25, 0.006));  // Four standard deviations.
  CHECK_THAT(mask.max().item<double>(), WithinRel(1 / 0.75, 1e-6));
}

TEST_CASE("batch norm with a residual and a ReLU matches its twin, running statistics included") {
  for_examples(20, [](Draws& draw) {
    const std::int64_t channels = draw.size(1, draw.size(0, 3) == 0 ? 600 : 20);
    const Tensor x = draw.input({draw.size(3, 12), channels, draw.size(1, 24), draw.size(2, 24)});
    const Tensors inputs = {x, draw.coin() ? draw.tensor(x.sizes()).to(draw.type()) : Tensor(), draw.tensor({channels}),
                            draw.tensor({channels})};
    const NormActivation relu = draw.coin() ? NormActivation::relu : NormActivation::none;
    BatchNormState tuned;
    BatchNormState plain;
    // The product is a temporary, so backward writes over it.
    const auto train_tuned = [&](const Tensors& t) {
      return batch_norm(t[0].mul(1), t[1], tuned = norm_state(t[2], t[3]), true, relu);
    };
    const auto train_plain = [&](const Tensors& t) {
      return plain_batch_norm(t[0], t[1], plain = norm_state(t[2], t[3]), true, relu);
    };
    check_nan(train_tuned, train_plain, inputs, draw);
    check_twins(train_tuned, train_plain, inputs);
    CHECK(distance(tuned.running_mean, plain.running_mean) < tolerance);
    CHECK(distance(tuned.running_var, plain.running_var) < tolerance);

    const at::NoGradGuard no_grad;
    CHECK(distance(batch_norm(x, inputs[1], tuned, false, relu),
                   plain_batch_norm(x.to(at::kFloat), inputs[1], tuned, false, relu)) <
          (draw.type() == at::kFloat ? tolerance : 0x1p-8));
  });
}

TEST_CASE("batch norm keeps its digits when the mean is a thousand times the spread") {
  Draws draw(1);
  check_twins(
      [](const Tensors& t) { return batch_norm(t[0], {}, norm_state(t[1], t[2]), true, NormActivation::none); },
      [](const Tensors& t) { return plain_batch_norm(t[0], {}, norm_state(t[1], t[2]), true, NormActivation::none); },
      {draw.tensor({64, 3, 32, 32}).add(1000), draw.tensor({3}), draw.tensor({3})}, 1e-4);
}

TEST_CASE("adaptive pooling matches its twin, where windows overlap too") {
  for_examples(25, [](Draws& draw) {
    const std::int64_t side = draw.size(1, 5);
    check_twins_and_nan([&](const Tensors& t) { return adaptive_avg_pool(t[0], side); },
                        [&](const Tensors& t) { return plain_adaptive_avg_pool(t[0], side); },
                        {draw.input({draw.size(1, 9), draw.size(1, 40), draw.size(1, 25), draw.size(1, 25)})}, draw);
  });
}

TEST_CASE("max pooling matches its twin, among equal values too") {
  for_examples(25, [](Draws& draw) {
    const std::int64_t side = draw.size(1, 4);
    const PoolWindow window{side, draw.size(std::max<std::int64_t>(side - 2, 1), 4), draw.size(0, side / 2)};
    const Tensor x = draw.input({draw.size(1, 9), draw.size(1, 40), draw.size(side, 25), draw.size(side, 25)});
    // Where windows overlap, a gradient is rounded after each, as it is in LibTorch.
    const double limit = draw.type() == at::kBFloat16 && window.stride < side ? 0x1p-6 : tolerance;
    check_twins_and_nan([&](const Tensors& t) { return max_pool(t[0], window); },
                        [&](const Tensors& t) { return plain_max_pool(t[0], window); }, {draw.coin() ? x.relu() : x},
                        draw, limit);
  });
}

}  // namespace trainctl::test
