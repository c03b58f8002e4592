#include "kernels/attention.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "kernels/cpu/pointwise/rope.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

/// Queries, keys and values.
Tensors some_inputs(Draws& draw, const AttentionSettings& settings, std::int64_t samples, std::int64_t positions,
                    std::int64_t width) {
  Tensors inputs;
  for (const std::int64_t heads : {settings.heads, settings.key_heads, settings.key_heads}) {
    inputs.push_back(draw.tensor({samples, positions, heads * width}).to(draw.type()));
  }
  return inputs;
}

class ThreadCount {
 public:
  explicit ThreadCount(int threads) { at::set_num_threads(threads); }
  ThreadCount(ThreadCount&&) = delete;
  ~ThreadCount() { at::set_num_threads(before_); }

 private:
  int before_ = at::get_num_threads();
};

}  // namespace

TEST_CASE("attention under an additive mask is PyTorch's, also for a query without any key") {
  for_examples(12, [](Draws& draw) {
    const std::int64_t samples = draw.size(1, 3);
    const std::int64_t positions = draw.size(3, 70);
    AttentionSettings settings{.heads = 2, .key_heads = 2, .scale = 0.2};
    const std::vector<std::int64_t> shape = {draw.coin() ? samples : 1, draw.size(1, 2), draw.coin() ? positions : 1,
                                             positions};
    settings.additive_mask = draw.tensor(shape).masked_fill(draw.tensor(shape).gt(0.5), -HUGE_VAL);
    settings.additive_mask.slice(3, 0, 2).zero_();
    if (shape[2] > 1) settings.additive_mask.select(2, 1).fill_(-HUGE_VAL);
    const Kernel tuned = [&](const Tensors& t) { return attention(t, settings); };
    const Kernel plain = [&](const Tensors& t) { return plain_attention(t, settings); };
    const Kernel pytorch = [&](const Tensors& t) {
      const auto heads = [](const Tensor& rows) { return rows.unflatten(2, {2, -1}).transpose(1, 2); };
      const Tensor mask = settings.additive_mask.to(at::kDouble);
      const Tensor mixed =
          at::scaled_dot_product_attention(heads(t[0]), heads(t[1]), heads(t[2]), mask, 0, false, settings.scale);
      return mixed.transpose(1, 2).flatten(2);
    };
    const Tensors inputs = some_inputs(draw, settings, samples, positions, 16 * draw.size(1, 2));
    check_twins_and_nan(tuned, plain, inputs, draw);
    check_twins(tuned, pytorch, inputs);
  });
}

TEST_CASE("attention matches its twin when threads share a key head") {
  const ThreadCount threads(3);
  for_examples(3, [](Draws& draw) {
    const std::int64_t positions = draw.size(260, 280);
    const bool is_joint = draw.coin();
    const AttentionSettings settings{.heads = is_joint ? 1 : 2, .scale = 0.1, .causal = draw.coin()};
    Tensors inputs = some_inputs(draw, settings, 1, positions, 48);
    if (is_joint) inputs = {at::cat(at::TensorList(inputs), 2)};
    inputs.push_back(draw.tensor({settings.heads, (2 * positions) - 1}));
    const auto with_bias = [&](auto kernel) {
      return [&settings, kernel](const Tensors& t) {
        AttentionSettings own = settings;
        own.bias = t.back();
        return kernel(Tensors(t.begin(), t.end() - 1), own);
      };
    };
    check_twins(with_bias(attention), with_bias(plain_attention), inputs);
  });
}

TEST_CASE("attention with a cache, a few positions at a time, gives what the twin gives for all at once") {
  const at::NoGradGuard no_grad;
  for_examples(12, [](Draws& draw) {
    const std::int64_t samples = draw.size(1, 2);
    const std::int64_t positions = draw.size(2, 90);
    const std::int64_t width = 16 * draw.size(1, 5);
    AttentionSettings settings{.key_heads = draw.size(1, 3),
                               .scale = 0.2,
                               .soft_cap = positions % 4 == 0 ? 2.0 : 0.0,
                               .causal = true,
                               .window = draw.coin() ? draw.size(2, 40) : 0};
    settings.heads = settings.key_heads * draw.size(1, 4);
    if (draw.coin()) {
      // Every window keeps a key.
      settings.mask = draw.tensor({samples, positions}).gt(0);
      settings.mask.slice(1, 0, positions, 2).fill_(true);
    }
    const Tensors inputs = some_inputs(draw, settings, samples, positions, width);
    const Tensor expected =
        plain_attention({inputs[0].to(at::kDouble), inputs[1].to(at::kDouble), inputs[2].to(at::kDouble)}, settings);

    const Tensor unwritten = inputs[0].new_full({samples, settings.key_heads, positions + 3, width}, std::nan(""));
    const Tensors cache = {unwritten.clone(), unwritten.clone()};
    std::vector<Tensor> outputs;
    for (std::int64_t past = 0; past < positions; past += outputs.back().size(1)) {
      const std::int64_t end = past + (draw.size(0, 3) == 0 ? draw.size(2, 40) : 1);
      Tensors fresh;
      for (const Tensor& input : inputs) fresh.push_back(input.slice(1, past, end));
      AttentionSettings own = settings;
      if (own.mask.defined()) own.mask = own.mask.slice(1, 0, end);
      REQUIRE(suits_cached_attention(fresh, own));
      outputs.push_back(cached_attention(fresh, own, cache, past));
    }
    CHECK(distance(at::cat(outputs, 1), expected) < (draw.type() == at::kFloat ? tolerance : 0x1p-7));
  });
}

TEST_CASE("rotary positions match their twin") {
  for_examples(15, [](Draws& draw) {
    const std::int64_t samples = draw.size(1, 3);
    const std::int64_t positions = draw.size(1, 40);
    const std::int64_t pairs = draw.size(1, 40);
    const std::int64_t width = (2 * pairs) + (draw.coin() ? draw.size(1, 20) : 0);
    const Tensor angles =
        draw.coin() ? draw.tensor({positions, 1, pairs}) : draw.tensor({samples, positions, 1, pairs});
    const RopeTables tables{.cosines = at::cat({angles.cos(), angles.cos()}, -1),
                            .sines = at::cat({angles.sin().neg(), angles.sin()}, -1)};
    check_twins_and_nan([&](const Tensors& t) { return rope(t[0], width, tables); },
                        [&](const Tensors& t) { return plain_rope(t[0], width, tables); },
                        {draw.input({samples, positions, draw.size(1, 9) * width})}, draw);
  });
}

}  // namespace trainctl::test
