#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cpu/elements.h"
#include "kernels/quantized_layout.h"

/// The loops of a product with a frozen weight, each for one thread. They work on words of 32 bits, which are passed
/// around as floats. A word is a float32, except in a product with int8, where it is two int16 that are neighbours in
/// depth.
namespace trainctl::kernels::frozen {

enum class Format : std::uint8_t { bfloat16, float16, int8, nf4 };

/// A weight as it lies in memory.
struct StoredMatrix {
  const std::uint8_t* start = nullptr;
  Format format = Format::bfloat16;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;  ///< In bytes.
  bool rounds_to_bfloat = false;

  const std::uint8_t* row(std::int64_t index) const { return start + (index * row_stride); }
  float int8_scale(std::int64_t index) const {
    float scale = 0;
    std::memcpy(&scale, row(index) + int8_code_bytes(columns), sizeof scale);
    return scale;
  }
};

/// `left` times `right` or its transpose, plus `bias` unless it is null, then ReLU if asked. The result's rows are
/// dense.
struct Product {
  std::int64_t rows = 0;
  std::int64_t depth = 0;  ///< In words.
  std::int64_t columns = 0;
  std::int64_t group_depth = 0;  ///< So many words are summed at a time, and then added to the result.
  const float* left = nullptr;
  std::int64_t left_stride = 0;
  const float* left_scales = nullptr;  ///< For int8, as [groups, rows].
  StoredMatrix right;
  bool transposes_right = false;
  const float* bias = nullptr;
  bool relu = false;
  float* result = nullptr;
};

/// 512 products of an int16 and an int8 cannot overflow an int32.
inline constexpr std::int64_t most_group_depth = 256;
/// A multiple of every instruction set's panel.
inline constexpr std::int64_t column_unit = 64;
inline constexpr std::int64_t few_rows = 8;

/// `scratch` is aligned, and holds `group_depth` words for each column, rounded up to the unit.
void multiply_block(const Product& product, Range rows, Range columns, float* scratch);
/// For at most `few_rows`. `scratch` holds that many words for each column, rounded up to the unit.
void multiply_few_rows(const Product& product, Range columns, float* scratch);

/// Writes part of a row of float16, bfloat16 or nf4. The part starts at a multiple of the unit.
void widen_row(const StoredMatrix& matrix, std::int64_t row, Range columns, Elements to);

}  // namespace trainctl::kernels::frozen
