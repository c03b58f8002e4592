#include "io/tabular/dates.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "base/text.h"

namespace trainctl {

namespace {

/// Reads a date from left to right.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  /// -1 unless from `least` to `most` digits follow.
  int digits(std::size_t least, std::size_t most) {
    const std::size_t count = std::min(most, digits_ahead());
    int value = 0;
    for (const char digit : rest_.substr(0, count)) value = (10 * value) + (digit - '0');
    rest_.remove_prefix(count);
    return count >= least ? value : -1;
  }

  std::size_t digits_ahead() const {
    return static_cast<std::size_t>(
        std::ranges::find_if(rest_, [](char character) { return character < '0' || character > '9'; }) - rest_.begin());
  }

  /// From 1 to 12, for an English name or its first three letters. Otherwise -1.
  int month_name() {
    constexpr std::array<std::string_view, 12> months = {"january",   "february", "march",    "april",
                                                         "may",       "june",     "july",     "august",
                                                         "september", "october",  "november", "december"};
    int number = 1;
    for (const std::string_view month : months) {
      if (skip_word(month) || skip_word(month.substr(0, 3))) return number;
      ++number;
    }
    return -1;
  }

  int year(bool may_be_short) {
    if (!may_be_short || digits_ahead() != 2) return digits(4, 4);
    const int in_century = digits(2, 2);
    return in_century + (in_century < 69 ? 2000 : 1900);  // As POSIX has it.
  }

  bool skip(std::string_view any_of) {
    const bool is_there = !rest_.empty() && any_of.find(rest_[0]) != std::string_view::npos;
    rest_.remove_prefix(is_there ? 1 : 0);
    return is_there;
  }

  bool skip_word(std::string_view word) {
    const auto is_same = [](char written, char lower) { return (written | 0x20) == lower; };
    const bool is_there = std::ranges::equal(rest_.substr(0, word.size()), word, is_same);
    rest_.remove_prefix(is_there ? word.size() : 0);
    return is_there;
  }

  /// 1 if the text ends with its month and year. Otherwise -1.
  int first_day() const { return is_at_end() ? 1 : -1; }

  bool is_at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

/// A part that was not found is -1.
struct Day {
  int year = -1;
  int month = -1;
  int day = -1;
};

Day read_day(Cursor& cursor, DateOrder order) {
  Day found;
  if (cursor.digits_ahead() == 0) {
    found.month = cursor.month_name();
    if (!cursor.skip(" -")) return found;
    if (cursor.digits_ahead() == 4) {
      return {.year = cursor.year(false), .month = found.month, .day = cursor.first_day()};
    }
    found.day = cursor.digits(1, 2);
    cursor.skip(",");
    if (cursor.skip(" ")) found.year = cursor.year(false);
  } else if (cursor.digits_ahead() == 4) {
    found.year = cursor.year(false);
    if (!cursor.skip("-/")) return found;
    const bool has_two_digits = cursor.digits_ahead() == 2;
    found.month = cursor.digits(1, 2);
    if (has_two_digits) found.day = cursor.first_day();
    if (cursor.skip("-/")) found.day = cursor.digits(1, 2);
  } else {
    found.day = cursor.digits(1, 2);
    for (const std::string_view mark : {".", "/", "-", " "}) {
      if (!cursor.skip(mark)) continue;
      const bool is_named = cursor.digits_ahead() == 0;
      if (!is_named && mark == " ") break;
      if (mark == "/" && cursor.digits_ahead() == 4) {
        return {.year = cursor.year(false), .month = found.day, .day = cursor.first_day()};
      }
      found.month = is_named ? cursor.month_name() : cursor.digits(1, 2);
      if (cursor.skip(mark)) found.year = cursor.year(is_named || mark == "/");
      if (!is_named && mark != "." && order == DateOrder::month_first) std::swap(found.day, found.month);
      break;
    }
  }
  return found;
}

/// In UTC.
std::optional<double> seconds_of_day(Cursor& cursor, std::int32_t& utc_offset) {
  int hours = cursor.digits(1, 2);
  const int minutes = cursor.skip(":") ? cursor.digits(2, 2) : -1;
  double seconds = cursor.skip(":") ? cursor.digits(2, 2) : 0;
  if (hours < 0 || hours > 24 || minutes < 0 || minutes > 59 || seconds < 0) return std::nullopt;
  if (cursor.skip(".,")) {
    double unit = 1;
    for (int digit = 0; (digit = cursor.digits(1, 1)) >= 0;) seconds += digit * (unit /= 10);
  }
  cursor.skip(" ");
  if (const bool is_late = cursor.skip_word("pm"); is_late || cursor.skip_word("am")) {
    hours = (hours % 12) + (is_late ? 12 : 0);
  }
  seconds += (3600 * hours) + (60 * minutes);
  if (const bool is_ahead = cursor.skip("+"); is_ahead || cursor.skip("-")) {
    const int zone_hours = cursor.digits(1, 2);
    if (zone_hours < 0 || zone_hours > 24) return std::nullopt;
    cursor.skip(":");
    utc_offset = (is_ahead ? 1 : -1) * ((3600 * zone_hours) + (60 * cursor.digits(0, 2)));
    seconds -= utc_offset;
  }
  if (!cursor.skip("Zz")) cursor.skip_word("utc");
  return seconds;
}

}  // namespace

std::optional<Instant> read_date(std::string_view text, DateOrder order) {
  if (text.size() < 6) return std::nullopt;
  Cursor cursor(text);
  const auto [year, month, day] = read_day(cursor, order);
  // Without a day, a text such as 4711-03 is more likely a code.
  const bool is_code = text.size() <= 7 && day == 1 && (year < 1700 || year > 2200);
  if (year < 0 || month < 0 || day < 0 || is_code) return std::nullopt;
  const auto date = std::chrono::year(year) / month / day;
  Instant instant;
  const std::optional<double> seconds = cursor.skip("Tt ") ? seconds_of_day(cursor, instant.utc_offset) : 0;
  if (!date.ok() || !seconds || !cursor.is_at_end()) return std::nullopt;
  instant.days =
      static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) + (*seconds / seconds_a_day);
  return instant;
}

std::optional<Instant> date_from_number(double number, std::string_view unit) {
  if (unit == "serial") return Instant{number - 25'569};
  if (unit == "unix_s" || unit == "unix_ms") return Instant{number / seconds_a_day / (unit == "unix_s" ? 1 : 1000)};
  const std::string digits = json_number(number);
  if (unit != "yyyymmdd" || digits.size() != 8) return std::nullopt;
  return read_date(cat(digits.substr(0, 4), '-', digits.substr(4, 2), '-', digits.substr(6)), DateOrder::day_first);
}

CalendarTime calendar_time(const Instant& instant) {
  using namespace std::chrono;
  const double local_seconds = (std::clamp(instant.days, -7e5, 2.9e6) * seconds_a_day) + instant.utc_offset;
  const sys_time<milliseconds> time{milliseconds(std::llround(1000 * local_seconds))};
  const sys_days midnight = floor<days>(time);
  const year_month_day date{midnight};
  return {.month = static_cast<unsigned>(date.month()),
          .day = static_cast<unsigned>(date.day()),
          .weekday = weekday(midnight).iso_encoding(),
          .hour = static_cast<unsigned>(floor<hours>(time - midnight).count())};
}

std::string date_text(double days) {
  const double milliseconds = std::round(std::clamp(days, -7e5, 2.9e6) * seconds_a_day * 1000);
  const double whole = std::floor(milliseconds / (seconds_a_day * 1000));
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(static_cast<int>(whole)))};
  const auto rest = static_cast<unsigned>(milliseconds - (whole * seconds_a_day * 1000));
  const auto padded = [](unsigned value, std::size_t width) { return cat(100'000 + value).substr(6 - width); };
  std::string text =
      cat(padded(static_cast<unsigned>(static_cast<int>(date.year())), 4), '-',
          padded(static_cast<unsigned>(date.month()), 2), '-', padded(static_cast<unsigned>(date.day()), 2));
  if (rest > 0) {
    text += cat(' ', padded(rest / 3'600'000, 2), ':', padded(rest / 60'000 % 60, 2), ':', padded(rest / 1000 % 60, 2));
  }
  return rest % 1000 > 0 ? cat(text, '.', padded(rest % 1000, 3)) : text;
}

}  // namespace trainctl
