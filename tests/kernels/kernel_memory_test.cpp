#include <c10/core/CPUAllocator.h>

#include "kernels/attention.h"
#include "kernels/cpu/norm/row_norm.h"
#include "kernels/cpu/pointwise/gates.h"
#include "kernels/cpu/threads.h"
#include "kernels/linear.h"
#include "kernels/saved_activations.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

/// The kernel's value, and then the gradient of each input.
Tensors value_and_gradients(const Kernel& kernel, const Tensors& inputs, at::ScalarType precision) {
  Tensors leaves;
  for (const Tensor& input : inputs) leaves.push_back(input.clone().requires_grad_());
  const Tensor output = [&] {
    const Autocast lower(at::kCPU, precision);
    return kernel(leaves);
  }();
  output.backward(normal(output.sizes(), RandomKey(7)).to(output.scalar_type()));
  Tensors results = {output};
  for (const Tensor& leaf : leaves) results.push_back(leaf.grad());
  return results;
}

void check_same_bits(const Kernel& one, const Kernel& other, const Tensors& inputs, at::ScalarType precision) {
  const Tensors actual = value_and_gradients(one, inputs, precision);
  const Tensors expected = value_and_gradients(other, inputs, precision);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(actual[i].equal(expected[i]));
  }
}

/// Whether something besides this handle holds the tensor's memory.
bool is_held(const Tensor& tensor) { return tensor.storage().use_count() > 1; }

}  // namespace

TEST_CASE("a gated linear unit matches its twin, and has the bits of an activation and a product") {
  for_examples(18, [](Draws& draw) {
    const auto gate = static_cast<Gate>(draw.size(0, 2));
    const std::int64_t rows = draw.size(1, 40);
    const std::int64_t width = draw.size(8, 300);
    const auto operand = [&](std::int64_t columns) { return draw.tensor({2, rows, columns}).mul(4).to(draw.type()); };
    const Tensors inputs = draw.coin() ? Tensors{operand(2 * width)} : Tensors{operand(width), operand(width)};
    check_twins_and_nan([&](const Tensors& t) { return glu(t, gate); },
                        [&](const Tensors& t) { return plain_glu(t, gate); }, inputs, draw);

    const auto over_temporaries = [&](Tensors t) {  // Backward writes over them.
      for (Tensor& one : t) one = one.clone();
      return glu(t, gate);
    };
    const auto in_two_steps = [&](const Tensors& t) {
      const Tensors operands = glu_operands(t);
      return gated(operands[0], gate).mul(operands[1]);
    };
    check_same_bits(over_temporaries, in_two_steps, inputs, draw.type());
  });
}

TEST_CASE("wide linear layers hold no output of a norm or a gate, and their gradients keep their bits") {
  const std::array<Kernel, 4> sources = {
      [](const Tensors& t) { return kernels::layer_norm(t[0].clone(), t[1], t[2], 1e-5); },
      [](const Tensors& t) { return kernels::rms_norm(t[0].clone(), t[1].add(t[2]), 1e-5); },
      [](const Tensors& t) { return gated(t[0].mul(t[1]).add(t[2]), Gate::normal); },
      [](const Tensors& t) { return glu({t[0].mul(t[1]), t[0].add(t[2])}, Gate::sigmoid); }};
  for_examples(2, [&](Draws& draw) {
    const std::int64_t width = draw.size(513, 700);
    const Tensors inputs = {draw.tensor({2, draw.size(1, 30), width}), draw.tensor({width}), draw.tensor({width}),
                            draw.tensor({8, width}), draw.tensor({8, width})};
    for (const Kernel& source : sources) {
      const auto read_twice = [&](bool hides_source) {
        return [&, hides_source](const Tensors& t) {
          const Tensor x = hides_source ? source(t).clone() : source(t);
          Tensor output = linear(x, t[3], {}, false).add(linear(x, t[4], {}, false));
          CHECK(is_held(x) == (hides_source && draw.type() == at::kFloat));
          return output;
        };
      };
      check_same_bits(read_twice(false), read_twice(true), inputs, draw.type());
    }
  });
}

TEST_CASE("a linear layer reads a large weight anew for the backward pass, wherever its storage has moved") {
  const at::ScalarType precision = GENERATE(at::kFloat, at::kBFloat16);
  const bool is_transposed = GENERATE(false, true);
  Draws draw(4);
  const Tensor before = draw.tensor({300, 300});
  const Tensor after = draw.tensor({300, 300});
  const auto input_gradient = [&](const Tensor& first, const Tensor& second) {
    const Tensor weight = first.clone();
    const auto layer = [&](const Tensors& t) {
      Tensor output = linear(t[0], is_transposed ? weight.t() : weight, {}, false);
      weight.storage().set_data_ptr_noswap(c10::GetCPUAllocator()->clone(second.const_data_ptr(), second.nbytes()));
      return output;
    };
    return value_and_gradients(layer, {before}, precision)[1];
  };
  CHECK(input_gradient(before, after).equal(input_gradient(after, after)));
}

TEST_CASE("attention keeps bfloat16 inputs as they are") {
  Draws draw(5);
  const Tensor x = draw.tensor({2, 9, 96}).to(at::kBFloat16).requires_grad_();
  const Autocast precision(at::kCPU, at::kBFloat16);
  const Tensor output = attention({x}, {.heads = 2, .key_heads = 2});
  CHECK(is_held(x));
}

TEST_CASE("activations that are saved in bfloat16 change no result, and the gradients by a few roundings") {
  for_examples(1, [](Draws& draw) {
    constexpr std::int64_t width = 576;
    const auto block = [&](const Tensors& t) {
      const Tensor queries = t[0].clone();
      const Tensor up = t[0].flip(1);
      const Tensor mixed = attention({queries, up, up}, {.heads = 9, .key_heads = 9, .scale = 0.1});
      const Tensor product = glu({queries, up}, Gate::sigmoid);
      Tensor output = linear(mixed, t[1], {}, false).add(linear(product, t[1], {}, false));
      if (draw.type() == at::kFloat) {
        for (const Tensor& one : {queries, up, mixed}) CHECK(is_held(one) != saves_bfloat);
      }
      return output;
    };
    const Tensors inputs = {draw.tensor({2, 20, width}).to(draw.type()), draw.tensor({8, width})};
    const Tensors exact = value_and_gradients(block, inputs, draw.type());
    saves_bfloat = true;
    const Tensors lower = value_and_gradients(block, inputs, draw.type());
    saves_bfloat = false;
    CHECK(lower[0].equal(exact[0]));
    CHECK(distance(lower[1], exact[1]) < 0x1p-7);
    CHECK(distance(lower[2], exact[2]) < 0x1p-7);
  });
}

}  // namespace trainctl::test
