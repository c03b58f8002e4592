#pragma once

#include <span>

#include "core/target_info.h"
#include "io/images/mask.h"

namespace trainctl {

inline constexpr std::string_view segmentation_objective = "segmentation";

/// What the values in masks' files stand for. A value is a grey level, a palette index or 0xRRGGBB.
struct MaskValues {
  MaskEncoding encoding = MaskEncoding::grey;
  int bit_depth = 8;
  std::vector<std::uint32_t> palette;
  std::vector<std::vector<std::uint32_t>> of_class;  ///< `predict` writes the first of each.
  std::vector<std::uint32_t> ignored;
  /// Then any level above it counts as the second class's value, and any other as the first's.
  std::optional<std::int64_t> threshold;

  /// Those that a model has been trained on. Without any, each class's value is its number.
  static MaskValues noted_in(const TargetInfo& target);
  /// Targets of [height, width] with these classes.
  TargetInfo targets(std::vector<std::string> names, std::int64_t height, std::int64_t width) const;

  /// A value of a file in any encoding, as one of these. Nothing if it cannot be one.
  std::optional<std::uint32_t> converted(std::uint32_t value, const StoredMask& file) const;
  /// The class of a value in a file, or `ignored_target`. Throws BadImage for one that has no meaning.
  std::int16_t class_of(std::uint32_t value, const StoredMask& file) const;
  void write_classes(const StoredMask& file, std::int16_t* out) const;
  StoredMask mask_of(std::span<const std::int16_t> classes, std::int64_t width) const;
};

/// A colour as `#ff8000`, and anything else as a number.
std::string mask_value_text(std::uint32_t value, MaskEncoding encoding);
/// Throws BadValue.
std::uint32_t read_mask_value(const std::string& text, MaskEncoding encoding);

/// A grey level of fewer than 8 bits is scaled to 8, as viewers show it.
std::uint32_t level_in(const StoredMask& file, std::uint32_t value);
std::uint32_t colour_in(const StoredMask& file, std::uint32_t value);
inline bool is_grey_colour(std::uint32_t colour) { return colour == (colour & 0xffU) * 0x010101U; }

}  // namespace trainctl
