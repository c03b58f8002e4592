#include <ATen/Parallel.h>

#include "kernels/autograd.h"
#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/frozen_linear.h"
#include "kernels/linear.h"
#include "kernels/lora_linear.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

/// In rows or in columns, and perhaps part of a wider matrix whose other numbers are NaN.
Tensor laid_out(const Tensor& matrix, Draws& draw) {
  const bool in_columns = draw.coin();
  const Tensor lines = in_columns ? matrix.t() : matrix;
  const Tensor wider = empty_floats({lines.size(0), lines.size(1) + draw.size(0, 2)}).fill_(std::nan(""));
  const Tensor part = wider.slice(1, 0, lines.size(1)).copy_(lines);
  return in_columns ? part.t() : part;
}

Tensor exact_product(const Tensor& left, const Tensor& right) { return left.to(at::kDouble).mm(right.to(at::kDouble)); }

}  // namespace

TEST_CASE("a product matches its twin in every layout, and writes nothing beyond its result") {
  for_examples(30, [](Draws& draw) {
    const auto size = [&](std::int64_t most) { return draw.size(1, draw.coin() ? 14 : most); };
    const std::int64_t rows = size(220);
    const std::int64_t depth = size(900);
    const std::int64_t columns = size(420);
    const std::int64_t rank = draw.size(1, 9);
    const Tensor left = laid_out(draw.tensor({rows, depth}), draw);
    const Tensor right = laid_out(draw.tensor({depth, columns}), draw);
    const Tensor narrow = laid_out(draw.tensor({rows, rank}), draw);
    const Tensor wide = laid_out(draw.tensor({rank, columns}), draw);
    const Tensor bias = draw.maybe({columns});
    const Tensor guarded = empty_floats({rows + 1, columns}).fill_(7);
    CAPTURE(left.sizes(), left.strides(), right.sizes(), right.strides());

    Matmul matmul = matmul_of(left, right, guarded);
    matmul.bias = floats(bias);
    matmul.relu = draw.coin();
    Tensor expected = exact_product(left, right);
    if (bias.defined()) expected.add_(bias);
    if (draw.coin()) {
      matmul.low_rank = {.rank = rank, .left = view_of(narrow), .right = view_of(wide)};
      expected.add_(exact_product(narrow, wide));
    }
    multiply({&matmul, 1});
    CHECK(distance(guarded.slice(0, 0, rows), matmul.relu ? expected.relu() : expected) < tolerance);
    CHECK(guarded[rows].eq(7).all().item<bool>());
  });
}

TEST_CASE("a deep product is at most twice as far from the exact one as LibTorch's") {
  Draws draw(1);
  const Tensor left = draw.tensor({20, 30000});
  const Tensor right = draw.tensor({30000, 40});
  const Tensor exact = exact_product(left, right);
  const auto error = [&](const Tensor& product) { return product.sub(exact).norm().item<double>(); };
  CHECK(error(product_of(left, right)) < 2 * error(left.mm(right)));
}

TEST_CASE("a row of a product has the same bits among any many others, and on any number of threads") {
  Draws draw(2);
  const Tensor left = draw.tensor({1100, GENERATE(50, 420)});
  const Tensor right = draw.tensor({left.size(1), 330});
  const int usual = at::get_num_threads();
  const Tensor whole = product_of(left, right);
  for (const auto& [rows, threads] : {std::pair(9, 1), {53, 2}, {700, 6}, {1100, 3}}) {
    CAPTURE(rows);
    at::set_num_threads(threads);
    const Tensor last = left.slice(0, -rows);
    CHECK(product_of(last, right).equal(whole.slice(0, -rows)));
    CHECK(product_of(last.t().contiguous().t(), right.t().contiguous().t()).equal(whole.slice(0, -rows)));
  }
  at::set_num_threads(usual);
}

TEST_CASE("a linear layer with an adapter matches its twin, in each format of the weight") {
  for_examples(8, [](Draws& draw) {
    if (draw.type() != at::kFloat) return;
    const std::int64_t inputs = draw.size(1, 600);
    const std::int64_t outputs = draw.size(1, 150);
    const std::int64_t rank = draw.size(1, 17);
    const Tensors operands = {draw.tensor({2, draw.size(1, draw.coin() ? 4 : 30), inputs}), draw.maybe({outputs}),
                              draw.tensor({rank, inputs}), draw.tensor({outputs, rank})};
    const Tensor matrix = draw.tensor({outputs, inputs});
    for (const at::ScalarType format : {at::kFloat, at::kBFloat16, at::kHalf, int8_rows, nf4_rows}) {
      CAPTURE(operands[0].sizes(), outputs, rank, c10::toString(format));
      Tensor weight = is_quantized(format) ? quantize(matrix, format) : matrix.to(format);
      if (!is_quantized(format) && draw.coin()) weight = weight.t().contiguous().t();
      const Tensor exact = dequantize(weight, inputs).to(at::kDouble);
      const auto tuned = [&](const Tensors& t) {
        const LoraOperands all{.input = t[0], .weight = weight, .bias = t[1], .down = t[2], .up = t[3], .scale = 0.3};
        REQUIRE(suits_lora_linear(all));
        return lora_linear(all);
      };
      const auto merged = [&](const Tensors& t) {
        return plain_linear(t[0], exact.add(t[3].mm(t[2]), 0.3), t[1], false);
      };
      check_twins_and_nan(tuned, merged, operands, draw, format == int8_rows ? 1e-4 : tolerance);
    }
  });
}

TEST_CASE("an adapter beside a weight that is trained, or under autocast, is left to the separate layers") {
  Draws draw(3);
  const LoraOperands operands{.input = draw.tensor({3, 5}),
                              .weight = draw.tensor({4, 5}),
                              .down = draw.tensor({2, 5}),
                              .up = draw.tensor({4, 2})};
  REQUIRE(suits_lora_linear(operands));
  {
    const Autocast precision(at::kCPU, at::kBFloat16);
    CHECK_FALSE(suits_lora_linear(operands));
  }
  operands.weight.requires_grad_();
  CHECK_FALSE(suits_lora_linear(operands));
}

}  // namespace trainctl::test
