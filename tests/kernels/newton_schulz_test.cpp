#include "kernels/newton_schulz.h"

#include <ATen/ops/linalg_svdvals.h>
#include <ATen/ops/zeros.h>

#include "support/twins.h"

namespace trainctl::test {

using namespace kernels;

namespace {

constexpr NewtonSchulz usual{.a = 3.4445, .b = -4.775, .c = 2.0315, .steps = 5, .eps = 1e-7};

double relative_distance(const Tensor& actual, const Tensor& expected) {
  const Tensor exact = expected.to(at::kDouble);
  return actual.to(at::kDouble).sub(exact).norm().div(exact.norm()).item<double>();
}

}  // namespace

TEST_CASE("the Newton-Schulz iteration matches its twin for tall, wide and transposed matrices") {
  for_examples(12, [](Draws& draw) {
    const Tensor stored = draw.input({draw.size(1, 170), draw.size(1, 170)});
    const Tensor matrix = draw.coin() ? stored.t() : stored;
    const Tensor before = matrix.clone();
    NewtonSchulz iteration = usual;
    iteration.steps = draw.size(1, 2);
    iteration.eps = draw.coin() ? usual.eps : 500;
    const Tensor actual = orthogonalised(matrix, iteration);
    REQUIRE(actual.sizes() == matrix.sizes());
    // Another order of summing rounds a few values to the next bfloat16.
    CHECK(relative_distance(actual, plain_orthogonalised(matrix, iteration)) < 0x1p-8);
    CHECK(actual.equal(actual.to(at::kBFloat16).to(actual.scalar_type())));
    CHECK(matrix.equal(before));
  });
}

TEST_CASE("the Newton-Schulz iteration brings every singular value near 1") {
  for_examples(2, [](Draws& draw) {
    const Tensor wide = draw.input({draw.size(130, 200), draw.size(400, 500)});
    const Tensor values = at::linalg_svdvals(orthogonalised(draw.coin() ? wide : wide.t(), usual).to(at::kFloat));
    CHECK(values.min().item<double>() > 0.65);
    CHECK(values.max().item<double>() < 1.25);
  });
}

TEST_CASE("the Newton-Schulz iteration keeps zeros and spreads a NaN") {
  for_examples(2, [](Draws& draw) {
    const Tensor matrix = at::zeros({draw.size(1, 70), draw.size(1, 70)}, draw.type());
    CHECK_FALSE(orthogonalised(matrix, usual).any().item<bool>());
    matrix.view(-1)[draw.size(0, matrix.numel() - 1)].fill_(std::nan(""));
    CHECK(orthogonalised(matrix, usual).isnan().all().item<bool>());
  });
}

}  // namespace trainctl::test
