#include "base/time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "base/error.h"

namespace trainctl {
namespace {

constexpr std::array<std::string_view, 5> unit_names = {"ep", "ba", "sp", "tok", "dur"};
constexpr double largest_count = 9e15;  // Doubles are exact up to here.

struct WallUnit {
  char character;
  double seconds;
};
constexpr std::array<WallUnit, 4> wall_units = {{{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}}};

/// Removes a leading unsigned number from `text` and returns it.
std::optional<double> take_number(std::string_view& text) {
  if (text.empty() || text.find_first_of("0123456789.") != 0) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{}) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

std::optional<double> wall_seconds(std::string_view text) {
  std::optional<double> seconds;
  for (const WallUnit& unit : wall_units) {
    std::string_view rest = text;
    const auto amount = take_number(rest);
    if (!amount || !rest.starts_with(unit.character)) continue;
    seconds = seconds.value_or(0) + (*amount * unit.seconds);
    text = rest.substr(1);
  }
  return text.empty() ? seconds : std::nullopt;
}

}  // namespace

std::string_view unit_name(Unit unit) { return unit_names.at(static_cast<std::size_t>(unit)); }

Time Time::parse(std::string_view text) {
  if (text.starts_with('-')) throw BadValue(in_quotes(text), " is negative; a time is 0 or more");
  const std::string lowered = lower(text);
  std::string_view rest = lowered;
  const auto amount = take_number(rest);
  if (amount && rest.empty()) throw BadValue(in_quotes(text), " has no unit; write ", text, "ep or ", text, "ba");
  const auto* name = std::ranges::find(unit_names, rest);
  if (!amount || name == unit_names.end() || text.find('+') != std::string_view::npos) {
    throw BadValue(in_quotes(text), " is not a time; write a number and then ep, ba, sp, tok or dur, such as 10ep");
  }
  if (*amount > largest_count) throw BadValue(in_quotes(text), " is too large; the limit is ", largest_count);
  const Time time{*amount, static_cast<Unit>(name - unit_names.begin())};
  if (time.unit != Unit::duration && time.amount != std::floor(time.amount)) {
    throw BadValue(in_quotes(text),
                   " is not a whole number; count batches with ba, or give a share of the run with dur");
  }
  return time;
}

std::string Time::str() const {
  return cat(unit == Unit::duration ? replace_all(shortest(amount), "+", "") : cat(count()), unit_name(unit));
}

std::int64_t whole_product(double a, double b) {
  constexpr double rounding_slack = 1 + (4 * std::numeric_limits<double>::epsilon());
  return static_cast<std::int64_t>(std::min(a * b * rounding_slack, largest_count));
}

WallTime WallTime::parse(std::string_view text) {
  const auto seconds = wall_seconds(lower(text));
  if (!seconds || *seconds <= 0 || *seconds > largest_count) {
    throw BadValue(in_quotes(text), " is not a length of time; use d, h, m and s, such as 3h50m or 90s");
  }
  return {*seconds};
}

std::string WallTime::str() const {
  if (seconds != std::floor(seconds)) return cat(seconds, 's');
  std::string text;
  auto rest = static_cast<std::int64_t>(seconds);
  for (const WallUnit& unit : wall_units) {
    const auto size = static_cast<std::int64_t>(unit.seconds);
    if (rest >= size) text += cat(rest / size, unit.character);
    rest %= size;
  }
  return text.empty() ? "0s" : text;
}

Interval Interval::parse(std::string_view text) {
  if (wall_seconds(lower(text))) return {WallTime::parse(text)};
  const Time time = Time::parse(text);
  if (time.amount == 0) throw BadValue("an interval of ", text, " never passes; write at least 1ba");
  return {time};
}

std::string Interval::str() const {
  return std::visit([](const auto& time) { return time.str(); }, length);
}

}  // namespace trainctl
