#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trainctl {

enum class TargetKind : std::uint8_t {
  classes,        ///< A class number for each sample, position or pixel.
  values,         ///< Floats.
  next_tokens,    ///< At each position of a text, the token that follows.
  masked_tokens,  ///< The tokens that were hidden.
  tags,           ///< A class number at the first token of each word.
  matches,        ///< Which texts belong together, or how well.
  masks,          ///< A class number for each pixel of an image.
  boxes,          ///< Any number of boxes in an image, each with a class.
};

/// What a data set's targets are, whatever its inputs.
struct TargetInfo {
  TargetKind kind = TargetKind::classes;
  std::int64_t num_classes = 0;     ///< Of classes or tokens.
  std::vector<std::string> names;   ///< Of the classes, or of a sample's values. Empty if they are only numbered.
  std::vector<std::int64_t> shape;  ///< Of one sample. Empty for one class; [1] for one value.
  /// A model learns (value - mean) / stddev.
  double mean = 0;
  double stddev = 1;
  std::vector<std::string> columns;  ///< Those of a table, or the array, that they come from.

  /// The objective that they were read for, and what was inferred of how they are written. Otherwise empty.
  std::string objective;
  std::map<std::string, std::string> notation;

  /// Whether they are class numbers, as tokens are too.
  bool has_classes() const {
    return kind != TargetKind::values && kind != TargetKind::matches && kind != TargetKind::boxes;
  }
  /// Whether they have places in an image, and so must move with its pixels.
  bool is_dense() const { return kind == TargetKind::masks || kind == TargetKind::boxes; }
  bool has_tokens() const { return kind == TargetKind::next_tokens || kind == TargetKind::masked_tokens; }
  /// Whether a text has one at each position.
  bool is_for_each_token() const { return has_tokens() || kind == TargetKind::tags; }
  std::string name_of(std::int64_t index) const {
    return index < std::ssize(names) ? names[static_cast<std::size_t>(index)] : std::to_string(index);
  }
  /// Empty if the notation has no such entry.
  std::string noted(const std::string& key) const { return notation.contains(key) ? notation.at(key) : ""; }
  /// Nothing if that entry is no count.
  std::optional<std::int64_t> noted_number(const std::string& key) const {
    const std::string text = noted(key);
    std::int64_t number = -1;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number >= 0 ? std::optional(number) : std::nullopt;
  }
  /// Empty for targets that come from no column or array.
  std::string column() const { return columns.empty() ? "" : columns[0]; }
};

}  // namespace trainctl
