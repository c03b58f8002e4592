#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trainctl {

inline constexpr double seconds_a_day = 86'400;

/// How 01/02/2024 is meant.
enum class DateOrder : std::uint8_t { day_first, month_first };

struct Instant {
  double days = 0;              ///< Since 1970, in UTC.
  std::int32_t utc_offset = 0;  ///< Of the clock that it was written by, in seconds.
};

/// With the time of day and its zone if the text has them. `order` is for 31/01/2024, 1/31/24 and 31-01-2024. These are
/// read in any case: 2024-01-31, 2024/01/31, 31.01.2024, 31 Jan 2024 and January 31, 2024; and 2024-01, 01/2024 and
/// Jan 2024, for the first of the month.
std::optional<Instant> read_date(std::string_view text, DateOrder order);

/// The ways to write a date as a number: a spreadsheet's serial number, 20240131, and Unix time.
inline constexpr std::array<std::string_view, 4> date_units = {"serial", "yyyymmdd", "unix_s", "unix_ms"};

/// Nothing unless it is a date in that unit.
std::optional<Instant> date_from_number(double number, std::string_view unit);

/// What the calendar and the clock showed where it was written.
struct CalendarTime {
  unsigned month = 1;
  unsigned day = 1;
  unsigned weekday = 1;  ///< From 1 for Monday.
  unsigned hour = 0;
};

CalendarTime calendar_time(const Instant& instant);

/// In ISO 8601.
std::string date_text(double days);

}  // namespace trainctl
