#include "kernels/frozen_linear.h"

#include <ATen/Parallel.h>

#include <nlohmann/json.hpp>

#include "kernels/autograd.h"
#include "kernels/cpu/memory.h"
#include "kernels/linear.h"
#include "kernels/quantized_layout.h"
#include "support/twins.h"

namespace trainctl::test {
namespace {

using namespace kernels;

constexpr std::array formats = {at::kBFloat16, at::kHalf, int8_rows, nf4_rows};
constexpr std::array both_ways = {frozen_linear, plain_frozen_linear};

Tensor stored_as(const Tensor& matrix, at::ScalarType format) {
  return is_quantized(format) ? quantize(matrix, format) : matrix.to(format);
}

/// Rows of two blocks and a shorter one: scattered values, the same with a block of zeros, and the values on and beside
/// the borders between levels, with scales of 1, 3 and 3.
Tensor nf4_example() {
  constexpr std::size_t columns = 174;
  std::array<float, 3 * columns> values{};
  for (std::size_t i = 0; i < columns; ++i) {
    values[i] = (static_cast<float>(((37 * i * i) + (11 * i)) % 257) - 128) / 97;
    values[columns + i] = i / 64 == 1 ? 0 : values[i] / 1024;
  }
  for (const std::size_t first : {0, 64, 128}) {
    float* next = &values[(2 * columns) + first];
    const float scale = first == 0 ? 1 : 3;
    *next++ = scale;
    for (std::size_t level = 1; level < nf4_levels.size(); ++level) {
      const float border = (nf4_levels[level - 1] + nf4_levels[level]) / 2 * scale;
      for (const float towards : {-scale, border, scale}) *next++ = std::nextafter(border, towards);
    }
  }
  return copy_of(values.data(), {3, columns});
}

/// The output, and the input's gradient.
std::pair<Tensor, Tensor> both_passes(const Tensor& input, const Tensor& weight, const Tensor& upstream) {
  const Tensor own = input.clone().requires_grad_();
  const Tensor output = frozen_linear(own, weight, {}, false);
  return {output.detach(), gradients_for(output, upstream, {own})[0]};
}

/// Against `plain_linear` with the dequantised weight.
void check_product(decltype(&frozen_linear) kernel, const Tensor& input, const Tensor& weight, const Tensor& bias,
                   bool relu, Draws& draw) {
  CAPTURE(input.sizes(), weight.sizes(), weight.strides(), c10::toString(weight.scalar_type()), relu);
  const Tensor exact = dequantize(weight, input.size(-1)).to(at::kDouble);
  check_twins_and_nan([&](const Tensors& t) { return kernel(t[0], weight, t[1], relu); },
                      [&](const Tensors& t) { return plain_linear(t[0], exact, t[1], relu); }, {input, bias}, draw,
                      weight.scalar_type() == int8_rows ? 1e-4 : tolerance);
}

}  // namespace

TEST_CASE("nf4 gives bitsandbytes' values") {
  const auto recorded = nlohmann::json::parse(contents_of(GOLDEN_DIR "/nf4.json")).get<std::vector<float>>();
  const Tensor matrix = nf4_example();
  REQUIRE(std::ssize(recorded) == matrix.numel());
  for_examples(1, [&](Draws& /*draw*/) {
    CHECK(dequantize(quantize(matrix, nf4_rows), matrix.size(1)).equal(copy_of(recorded.data(), matrix.sizes())));
  });
}

TEST_CASE("quantising takes each value to the nearest that its format has") {
  for_examples(12, [](Draws& draw) {
    const Tensor matrix = draw.tensor({draw.size(2, 9), draw.size(1, draw.coin() ? 9 : 200)});
    matrix[1].zero_();
    const std::int64_t columns = matrix.size(1);
    const Tensor step = matrix.abs().amax(1, true).div(127);
    CHECK(dequantize(quantize(matrix, int8_rows), columns).equal(matrix.div(step).round().mul(step).nan_to_num()));

    const Tensor values = dequantize(quantize(matrix, nf4_rows), columns);
    for (std::int64_t first = 0; first < columns; first += 64) {
      const Tensor block = matrix.slice(1, first, first + 64).unsqueeze(2);
      const Tensor levels = block.abs().amax(1, true).mul(copy_of(nf4_levels.data(), {16}));
      const Tensor error = values.slice(1, first, first + 64).sub(block.squeeze(2)).abs();
      CHECK(distance(error, levels.sub(block).abs().amin(2)) < 1e-6);
    }
  });
}

TEST_CASE("quantised rows stand alone, and have the same bytes on each instruction set") {
  const at::ScalarType format = GENERATE(int8_rows, nf4_rows);
  const Tensor matrix = Draws(0).tensor({7, 131});
  const Tensor whole = quantize(matrix, format);
  CHECK(whole.size(1) == (format == int8_rows ? 132 + 4 : 68 + (3 * 4)));
  for_examples(1, [&](Draws& /*draw*/) { CHECK(quantize(matrix.slice(0, 2, 5), format).equal(whole.slice(0, 2, 5))); });

  const Tensor at_odd_address = whole.new_empty({whole.numel() + 1}).slice(0, 1).view(whole.sizes()).copy_(whole);
  CHECK(dequantize(at_odd_address.slice(0, 3, 4), 131).equal(dequantize(whole, 131).slice(0, 3, 4)));
  CHECK(frozen_linear(matrix, at_odd_address, {}, false).equal(frozen_linear(matrix, whole, {}, false)));
  CHECK_THROWS_WITH(frozen_linear(matrix.slice(1, 0, 64), whole, {}, false),
                    ContainsSubstring("cannot hold 64 columns"));
}

TEST_CASE("a product with a frozen weight matches one with its dequantised values") {
  for_examples(16, [](Draws& draw) {
    const std::int64_t inputs = draw.size(1, draw.size(0, 3) == 0 ? 5 : 700);
    const std::int64_t outputs = draw.size(1, inputs < 200 && draw.coin() ? 700 : 70);
    const Tensor x = draw.size(0, 3) > 0 ? draw.input({draw.size(1, draw.coin() ? 8 : 40), inputs})
                                         : draw.input({2, inputs, 5}).transpose(1, 2);
    const Tensor matrix = draw.tensor({outputs, inputs});
    for (const at::ScalarType format : formats) {
      Tensor weight = stored_as(matrix, format);
      if (!is_quantized(format) && draw.coin()) weight = weight.t().contiguous().t();
      if (outputs > 2 && draw.coin()) weight = weight.slice(0, 1, -1);
      const auto kernel = draw.size(0, 7) == 0 ? plain_frozen_linear : frozen_linear;
      const Tensor bias = draw.maybe({weight.size(0)});
      check_product(kernel, x, weight, bias, draw.coin(), draw);
    }
  });
}

TEST_CASE("a frozen product is right across panels and blocks of rows") {
  Draws draw(1, GENERATE(at::kFloat, at::kBFloat16));
  const Tensor large = draw.tensor({41, 1500}).repeat({39, 1}).mul(draw.tensor({1599, 1}));
  check_product(frozen_linear, draw.input({9, 1500}), quantize(large, nf4_rows), draw.tensor({1599}), true, draw);
  for (const at::ScalarType format : formats) {
    check_product(frozen_linear, draw.input({1031, 20}), stored_as(draw.tensor({9, 20}), format), {}, false, draw);
  }
}

TEST_CASE("frozen products give the types that linear gives") {
  const at::ScalarType lower = GENERATE(at::kFloat, at::kBFloat16, at::kHalf);
  const std::int64_t rows = GENERATE(1, 9);
  const auto kernel = GENERATE(from_range(both_ways));
  Draws draw(0);
  const Tensor matrix = draw.tensor({5, 8});
  for (const at::ScalarType input_type : {at::kFloat, lower}) {
    for (const at::ScalarType format : formats) {
      const Tensor x = draw.tensor({rows, 8}).to(input_type).requires_grad_();
      const Tensor bias = draw.tensor({5}).requires_grad_();
      const Tensor weight = stored_as(matrix, format);
      const Autocast precision(at::kCPU, lower);
      const Tensor output = kernel(x, weight, bias, false);
      CHECK(output.scalar_type() == linear(x, matrix, bias, false).scalar_type());
      const Tensors gradients = gradients_for(output, output.detach(), {x, bias});
      CHECK(gradients[0].scalar_type() == input_type);
      CHECK(gradients[1].scalar_type() == at::kFloat);
    }
  }
}

TEST_CASE("under autocast, a frozen weight is rounded to bfloat16") {
  // Of 1 + 1/512, bfloat16 keeps 1.
  const Tensor weight = stored_as(empty_floats({3, 64}).fill_(1 + 0x1p-9), GENERATE(at::kHalf, nf4_rows));
  const Tensor x = empty_floats({GENERATE(1, 9), 64}).fill_(1);
  const Tensor bias = empty_floats({3}).fill_(-64);
  CHECK(frozen_linear(x, weight, bias, false).eq(0.125).all().item<bool>());
  const Autocast precision(at::kCPU, at::kBFloat16);
  CHECK(frozen_linear(x, weight, bias, false).eq(0).all().item<bool>());
}

TEST_CASE("with int8, a row has the same bits in any batch and on any number of threads") {
  Draws draw(2);
  const Tensor x = draw.tensor({101, 531});
  const Tensor weight = quantize(draw.tensor({523, 531}), int8_rows);
  const Tensor upstream = draw.tensor({101, 523});
  const int usual = at::get_num_threads();
  for (const std::int64_t instructions : hwy::SupportedAndGeneratedTargets()) {
    const OnlyTarget target(instructions);
    const auto [output, gradient] = both_passes(x, weight, upstream);
    for (const auto& [rows, threads] : {std::pair(1, 1), {2, 3}, {3, 1}, {7, 2}, {9, 1}, {100, 5}}) {
      CAPTURE(target.name, rows);
      at::set_num_threads(threads);
      const auto [own_output, own_gradient] = both_passes(x.slice(0, -rows), weight, upstream.slice(0, -rows));
      CHECK(own_output.equal(output.slice(0, -rows)));
      CHECK(own_gradient.equal(gradient.slice(0, -rows)));
    }
  }
  at::set_num_threads(usual);
}

TEST_CASE("with int8, the largest sums do not overflow, and an outlier leaves the other values their share") {
  for_examples(1, [](Draws& draw) {
    for (const std::int64_t rows : {1, 9}) {
      const Tensor ones = empty_floats({rows, 512}).fill_(1);
      const auto [output, gradient] = both_passes(ones, quantize(empty_floats({512, 512}).fill_(-1), int8_rows), ones);
      CHECK(distance(output, ones.mul(-512)) < 1e-6);
      CHECK(distance(gradient, ones.mul(-512)) < 1e-6);
    }
    // The weight ignores the outlier, so the result is made of the rest alone.
    const Tensor x = draw.tensor({9, 512});
    const Tensor matrix = draw.tensor({16, 512});
    x.select(1, 7).fill_(1000);
    matrix.select(1, 7).zero_();
    const Tensor weight = quantize(matrix, int8_rows);
    CHECK(distance(frozen_linear(x, weight, {}, false), plain_frozen_linear(x, weight, {}, false)) < 0.02);
  });
}

TEST_CASE("NaN and infinity in an input, a gradient or a frozen weight reach just the results that they are part of") {
  const double bad = GENERATE(std::nan(""), HUGE_VAL);
  const std::int64_t rows = GENERATE(3, 11);
  for_examples(1, [&](Draws& draw) {
    for (const at::ScalarType format : formats) {
      const Tensor x = draw.tensor({rows, 70});
      const Tensor upstream = draw.tensor({rows, 21});
      const Tensor matrix = draw.tensor({21, 70});
      x[1][69].fill_(bad);
      upstream[1][20].fill_(-bad);
      const auto [output, gradient] = both_passes(x, stored_as(matrix, format), upstream);
      for (const Tensor& result : {output, gradient}) {
        CHECK_FALSE(result[1].isfinite().any().item<bool>());
        CHECK(result.isfinite().sum().item<std::int64_t>() == result.numel() - result.size(1));
      }
      matrix[4][9].fill_(bad);
      const Tensor is_finite = frozen_linear(x.slice(0, 2), stored_as(matrix, format), {}, false).isfinite();
      CHECK_FALSE(is_finite.select(1, 4).any().item<bool>());
      CHECK(is_finite.sum().item<std::int64_t>() == (rows - 2) * 20);
    }
  });
}

TEST_CASE("the backward pass holds no input, and finds a frozen weight that has moved") {
  const auto kernel = GENERATE(from_range(both_ways));
  const at::ScalarType format = GENERATE(from_range(formats));
  Draws draw(3);
  const Tensor leaf = draw.tensor({12, 70}).requires_grad_();
  const Tensor x = leaf.add(1);
  const Tensor upstream = draw.tensor({12, 21});
  const Tensor weight = stored_as(draw.tensor({21, 70}), format);
  const Tensor output = kernel(x, weight, {}, false);
  CHECK(x.storage().use_count() == 1);

  const Tensor other = stored_as(draw.tensor({21, 70}), format);
  const Tensor expected = upstream.mm(dequantize(other, 70));
  weight.storage().set_data_ptr_noswap(other.storage().set_data_ptr({}));
  CHECK(distance(gradients_for(output, upstream, {leaf})[0], expected) < 1e-4);
}

}  // namespace trainctl::test
