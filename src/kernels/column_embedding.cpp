#include "kernels/column_embedding.h"

#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels {
namespace {

/// A scaled value bends smoothly towards this bound, as in RealMLP.
constexpr float scaled_bound = 3;
/// Beyond this it has arrived, and its square could overflow.
constexpr float largest_scaled = 1e4F;
constexpr float least_gap = 1e-30F;
constexpr float largest_code = 1 << 24;

/// One row of the matrix, and how much of it a cell takes.
struct RowShare {
  std::int64_t row;
  float share;
};

/// From 0 to `last`, for NaN too.
std::int64_t index_up_to(float value, std::int64_t last) {
  return value > 0 ? static_cast<std::int64_t>(std::min(value, static_cast<float>(last))) : 0;
}

/// One column of a layout.
class ColumnLookup {
 public:
  ColumnLookup(const ColumnLayout& layout, std::int64_t column)
      : bins_(layout.bins),
        codes_(layout.codes.const_data_ptr<std::int64_t>()[column]),
        first_row_(layout.first_rows.const_data_ptr<std::int64_t>()[column]),
        center_(floats(layout.center)[column]),
        scale_(floats(layout.scale)[column]),
        num_knots_(layout.knots.size(1)),
        knots_(floats(layout.knots) + (column * num_knots_)),
        ranks_(floats(layout.ranks) + (column * num_knots_)),
        gains_(floats(layout.gains) + (column * layout.gains.size(1))) {}

  std::int64_t shares_a_cell() const { return codes_ > 0 ? 1 : 1 + (2 * std::ssize(bins_)); }

  void write_shares(float value, RowShare* out) const {
    if (codes_ > 0) {
      *out = {first_row_ + index_up_to(value, codes_ - 1), gains_[0]};
      return;
    }
    const float scaled = std::clamp((value - center_) / scale_, -largest_scaled, largest_scaled);
    *out++ = {first_row_, gains_[0] * scaled / std::sqrt(1 + (scaled * scaled / (scaled_bound * scaled_bound)))};
    const float rank = rank_of(value);
    const float* gain = gains_ + 1;
    std::int64_t row = first_row_ + 1;
    for (const std::int64_t count : bins_) {
      const float place = rank * static_cast<float>(count);
      const std::int64_t bin = index_up_to(place, count - 1);
      const float beyond = place - static_cast<float>(bin);
      *out++ = {row + bin, *gain * (1 - beyond)};
      *out++ = {row + bin + 1, *gain * beyond};
      row += count + 1;
      ++gain;
    }
  }

 private:
  float rank_of(float value) const {
    // A binary search without branches, which no processor could predict.
    std::int64_t below = 0;
    for (std::int64_t left = num_knots_ - 1; left > 1; left -= left / 2) {
      below += (left / 2) * static_cast<std::int64_t>(knots_[below + (left / 2)] <= value);
    }
    const float gap = std::max(knots_[below + 1] - knots_[below], least_gap);
    const float beyond = std::clamp((value - knots_[below]) / gap, 0.0F, 1.0F);
    return ranks_[below] + (beyond * (ranks_[below + 1] - ranks_[below]));
  }

  const std::vector<std::int64_t>& bins_;
  std::int64_t codes_;
  std::int64_t first_row_;
  float center_;
  float scale_;
  std::int64_t num_knots_;
  const float* knots_;
  const float* ranks_;
  const float* gains_;
};

void add_share(float share, const float* __restrict from, float* __restrict to, std::int64_t width) {
  for (std::int64_t i = 0; i < width; ++i) to[i] += share * from[i];
}

/// For each column, the shares of all its cells.
using ColumnShares = std::vector<std::vector<RowShare>>;

/// Threads take whole columns, which have no row in common. So the sums repeat exactly.
Tensor column_embedding_gradient(const Tensor& grad, const ColumnShares& shares, const Tensor& first_rows,
                                 std::int64_t width) {
  const std::int64_t columns = std::ssize(shares);
  const std::int64_t samples = grad.size(0);
  const auto* first_row = first_rows.const_data_ptr<std::int64_t>();
  Tensor result = empty_floats({first_row[columns], width});
  float* const sums = floats(result);
  const float* const incoming = floats(grad);
  run_pieces(parts_for(grad.numel() + result.numel()), columns, 1, [&](Part part) {
    const std::int64_t column = part.begin;
    std::fill(sums + (first_row[column] * width), sums + (first_row[column + 1] * width), 0.0F);
    const std::vector<RowShare>& own = shares[static_cast<std::size_t>(column)];
    const std::int64_t each = std::ssize(own) / samples;
    const RowShare* next = own.data();
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const float* from = incoming + (((sample * columns) + column) * width);
      for (const RowShare* end = next + each; next != end; ++next) {
        add_share(next->share, from, sums + (next->row * width), width);
      }
    }
  });
  return result;
}

/// Both have the shape [columns, samples].
Tensor plain_ranks(const Tensor& values, const ColumnLayout& layout) {
  const Tensor above = at::searchsorted(layout.knots, values, false, true).clamp(1, layout.knots.size(1) - 1);
  const Tensor below = above.sub(1);
  const Tensor low = layout.knots.gather(1, below);
  const Tensor gap = layout.knots.gather(1, above).sub(low).clamp_min(least_gap);
  return layout.ranks.gather(1, below).lerp(layout.ranks.gather(1, above), values.sub(low).div(gap).clamp(0, 1));
}

}  // namespace

Tensor plain_embed_columns(const Tensor& input, const Tensor& weight, const ColumnLayout& layout) {
  const NoAutocast exact;
  const Tensor values = input.detach().to(layout.knots.scalar_type());
  const Tensor is_number = layout.codes.eq(0);
  const Tensor scaled = values.sub(layout.center).div(layout.scale).clamp(-largest_scaled, largest_scaled);
  const Tensor bent = scaled.mul(scaled.div(scaled_bound).square().add(1).rsqrt());
  const Tensor rank = plain_ranks(values.t().contiguous(), layout).t();
  Tensors rows = {values.clamp(0, largest_code).to(at::kLong).minimum(layout.codes.sub(1)).clamp_min(0)};
  Tensors shares = {at::where(is_number, bent, 1).mul(layout.gains.select(1, 0))};
  std::int64_t row = 1;
  for (std::int64_t level = 1; const std::int64_t count : layout.bins) {
    const Tensor place = rank.mul(count);
    const Tensor bin = place.to(at::kLong).clamp(0, count - 1);
    const Tensor beyond = place.sub(bin);
    const Tensor gain = layout.gains.select(1, level++).mul(is_number);
    rows.insert(rows.end(), {bin.add(row).mul(is_number), bin.add(row + 1).mul(is_number)});
    shares.insert(shares.end(), {beyond.neg().add(1).mul(gain), beyond.mul(gain)});
    row += count + 1;
  }
  const Tensor picked = at::stack(rows, 2).add(layout.first_rows.slice(0, 0, -1).unsqueeze(1));
  const Tensor vectors = weight.index_select(0, picked.flatten()).unflatten(0, picked.sizes());
  return vectors.mul(at::stack(shares, 2).unsqueeze(3)).sum(2).flatten(1);
}

Tensor embed_columns(const Tensor& input, const Tensor& weight, const ColumnLayout& layout) {
  if (!is_tunable_float(input) || !is_tunable_float(weight) || input.numel() == 0) {
    return plain_embed_columns(input, weight, layout);
  }
  const Span span(Work::kernel, "trainctl::embed_columns");
  const std::int64_t samples = input.size(0);
  const std::int64_t columns = input.size(1);
  const std::int64_t width = weight.size(1);
  const Tensor cells = input.tensor_data().contiguous();
  const Tensor matrix = weight.tensor_data().contiguous();
  const Tensor output = empty_floats({samples, columns * width});
  const auto shares = std::make_shared<ColumnShares>(static_cast<std::size_t>(columns));
  const float* const values = floats(cells);
  const float* const vectors = floats(matrix);
  float* const sums = floats(output);
  run_pieces(parts_for(output.numel()), columns, 1, [&](Part part) {
    const std::int64_t column = part.begin;
    const ColumnLookup lookup(layout, column);
    const std::int64_t each = lookup.shares_a_cell();
    std::vector<RowShare>& own = (*shares)[static_cast<std::size_t>(column)];
    own.resize(static_cast<std::size_t>(samples * each));
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      lookup.write_shares(values[(sample * columns) + column], own.data() + (sample * each));
    }
    const RowShare* next = own.data();
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      float* to = sums + (((sample * columns) + column) * width);
      std::fill_n(to, width, 0.0F);
      for (const RowShare* end = next + each; next != end; ++next) {
        add_share(next->share, vectors + (next->row * width), to, width);
      }
    }
  });
  return with_gradient("trainctl::embed_columns_backward", output, {weight},
                       [shares, width, first_rows = layout.first_rows](const Tensor& grad) -> Tensors {
                         return {column_embedding_gradient(grad.contiguous(), *shares, first_rows, width)};
                       });
}

}  // namespace trainctl::kernels
