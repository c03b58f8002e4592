#pragma once

#include <cmath>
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

/// `text` without letter case, stray spaces or differences in Unicode's forms, to compare names and categories by.
std::string folded(std::string_view text);

}  // namespace trainctl
