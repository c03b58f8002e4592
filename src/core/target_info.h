#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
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
  named,          ///< Any number of targets, none too. A batch has each among its side inputs.
};

/// What a model learns of a skewed target.
enum class TargetTransform : std::uint8_t { identity, log, log1p };

/// What a data set's targets are, whatever its inputs.
struct TargetInfo {
  TargetKind kind = TargetKind::classes;
  std::int64_t num_classes = 0;     ///< Of classes or tokens.
  std::vector<std::string> names;   ///< Of the classes, or of a sample's values. Empty if they are only numbered.
  std::vector<std::int64_t> shape;  ///< Of one sample. Empty for one class; [1] for one value.
  /// A model learns (transform(value) - mean) / stddev. A batch has that too, or under a transform the value itself.
  double mean = 0;
  double stddev = 1;
  TargetTransform transform = TargetTransform::identity;
  std::vector<std::string> columns;  ///< Those of a table, or the array, that they come from.

  /// The objective that they were read for, and what was inferred of how they are written. Otherwise empty.
  std::string objective;
  std::map<std::string, std::string> notation;

  std::vector<TargetInfo> parts;  ///< Of named targets. Each goes by its `column`.
  bool is_weighted = false;       ///< Whether batches have `sample_weights`. Checkpoints do not store it.

  bool is_named() const { return kind == TargetKind::named; }
  /// The parts of named targets, or else this one.
  std::span<const TargetInfo> each() const { return is_named() ? std::span(parts) : std::span(this, 1); }
  /// The side input that has a part.
  std::string side_name() const { return "target/" + column(); }
  /// Whether they are class numbers, as tokens are too.
  bool has_classes() const {
    return kind != TargetKind::values && kind != TargetKind::matches && kind != TargetKind::boxes && !is_named();
  }
  /// Whether they have places in an image, and so must move with its pixels.
  bool is_scaled() const { return mean != 0 || stddev != 1; }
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

inline TargetInfo named_targets(std::vector<TargetInfo> parts) {
  TargetInfo all{.kind = TargetKind::named, .parts = std::move(parts)};
  for (const TargetInfo& part : all.parts) all.columns.push_back(part.column());
  return all;
}

}  // namespace trainctl
