#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace trainctl {

/// What a text means with a decimal point, and with a decimal comma. NaN where it is no number.
struct NumberReading {
  double with_point = std::nan("");
  double with_comma = std::nan("");

  bool is_number() const { return !std::isnan(with_point) || !std::isnan(with_comma); }
  bool is_ambiguous() const { return with_point < with_comma || with_point > with_comma; }
  double value(bool prefers_comma) const {
    return std::isnan(with_point) || (prefers_comma && !std::isnan(with_comma)) ? with_comma : with_point;
  }
};

/// Also takes separators of thousands, a currency sign and a percent sign, as spreadsheets write them.
NumberReading read_number(std::string_view text);

/// A number and its unit, as in `12 kg`, `3.5°C` or `EUR 20`.
struct Quantity {
  NumberReading number;
  std::string_view unit;
  bool is_spaced = false;
  /// Of a duration such as 42:02, which is taken for hours and minutes, though it could be minutes and seconds.
  bool has_two_parts = false;
};

/// The unit of a duration or a time of day, which is counted in seconds.
inline constexpr std::string_view duration_unit = "duration";

/// Also takes `18:55:39`, `8:24 AM` and `2 days 01:00:00` for durations.
std::optional<Quantity> read_quantity(std::string_view text);

/// Whether they are one unit, as `year` and `years` are.
bool is_same_unit(std::string_view a, std::string_view b);

/// The currency sign that `read_number` passes over, if the text has one.
std::string_view currency_sign(std::string_view text);

/// Infinity with its sign, for `inf`, `-Infinity` and the like.
std::optional<double> read_infinity(std::string_view text);

/// `text` without stray spaces or differences in Unicode's forms.
std::string normalized(std::string_view text);

/// `text` without letter case, stray spaces or differences in Unicode's forms, to compare names and categories by.
std::string folded(std::string_view text);

}  // namespace trainctl
