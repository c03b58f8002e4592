#pragma once

#include <cstdint>
#include <utility>

namespace trainctl {

/// What an EXIF orientation does: the stored image is mirrored, and then its axes are swapped.
struct Orientation {
  explicit Orientation(int number)
      : swaps_axes(number >= 5),
        from_right(number == 2 || number == 3 || number >= 7),
        from_bottom(number == 3 || number == 4 || number == 6 || number == 7) {}

  /// The index of the stored pixel that shows at `x`, `y`. `width` and `height` are the stored image's.
  std::int64_t stored_pixel(std::int64_t x, std::int64_t y, std::int64_t width, std::int64_t height) const {
    const auto [column, row] = swaps_axes ? std::pair(y, x) : std::pair(x, y);
    const std::int64_t stored_row = from_bottom ? height - 1 - row : row;
    const std::int64_t stored_column = from_right ? width - 1 - column : column;
    return (stored_row * width) + stored_column;
  }

  bool swaps_axes;
  bool from_right;
  bool from_bottom;
};

}  // namespace trainctl
