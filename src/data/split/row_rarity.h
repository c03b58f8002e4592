#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace trainctl {

/// Tells the rows that may well occur twice by chance, such as those of three yes-or-no columns, from those whose twin
/// can only be a copy. A row's chance is taken for the product of its values' shares in their columns.
class RowRarity {
 public:
  RowRarity(std::int64_t rows, std::size_t columns)
      : rows_(rows),
        buckets_(
            std::bit_floor(std::clamp<std::size_t>((1U << 22U) / std::max<std::size_t>(columns, 1), 4, 1U << 14U))),
        counts_(columns * buckets_) {}

  /// Observing every so many rows is enough.
  std::int64_t stride() const { return (rows_ / 4096) + 1; }

  void observe(std::span<const float> row) {
    for (std::size_t column = 0; column < row.size(); ++column) ++counts_[bucket_of(column, row[column])];
    ++observed_;
  }

  bool is_common(std::span<const float> row) const {
    constexpr double negligible = 0.01;
    auto expected_twins = static_cast<double>(rows_);
    const double share_of_one = 1 / observed_;
    for (std::size_t column = 0; column < row.size() && expected_twins > negligible; ++column) {
      expected_twins *= share_of_one * std::max<std::uint16_t>(counts_[bucket_of(column, row[column])], 1);
    }
    return expected_twins > negligible;
  }

 private:
  std::size_t bucket_of(std::size_t column, float value) const {
    const std::uint64_t hash = std::bit_cast<std::uint32_t>(value) * 0x9e3779b97f4a7c15;
    return (column * buckets_) + ((hash >> 48U) & (buckets_ - 1));
  }

  std::int64_t rows_;
  std::size_t buckets_;
  std::vector<std::uint16_t> counts_;
  double observed_ = 0;
};

}  // namespace trainctl
