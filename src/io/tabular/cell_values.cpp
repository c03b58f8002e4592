#include "io/tabular/cell_values.h"

#include <fast_float/fast_float.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"

namespace trainctl {

namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

constexpr std::array<std::string_view, 5> currency_signs = {"$", "€", "£", "¥", "₹"};

bool is_digit(char character) { return character >= '0' && character <= '9'; }

double plain_number(std::string_view text, char decimal) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars_advanced(
      end - text.size(), end, value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  return error == std::errc() && stop == end && std::isfinite(value) ? value : no_number;
}

/// The number, if its whole part is in groups of three digits. India's groups of two may come before the last.
double grouped_number(std::string text, char decimal) {
  const std::string separators = decimal == '.' ? ", '" : ". '";
  const std::size_t start = text.starts_with('-') ? 1 : 0;
  const std::size_t first = text.find_first_of(separators);
  if (first == std::string::npos) return plain_number(text, decimal);
  const std::size_t end = std::min(text.find(decimal), text.size());
  const char separator = text[first];
  if (first > end || text.find(separator, end) != std::string::npos) return no_number;
  const std::vector<std::string> groups = split(text.substr(start, end - start), {&separator, 1});
  const auto is_inner = [&](const std::string& group) {
    return group.size() == 3 || (group.size() == 2 && separator == ',');
  };
  if (groups[0].empty() || groups[0].size() > 3 || groups[0][0] == '0' || groups.back().size() != 3 ||
      !std::all_of(groups.begin() + 1, groups.end(), is_inner)) {
    return no_number;
  }
  std::erase(text, separator);
  return plain_number(text, decimal);
}

NumberReading formatted_number(std::string_view written) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> spellings = {
      {{"\u00a0", " "}, {"\u202f", " "}, {"\u2019", "'"}, {"\u2212", "-"}}};
  std::string text(written);
  if (const std::string_view sign = currency_sign(text); !sign.empty()) text = replace_all(text, sign, "");
  for (const auto& [from, to] : spellings) {
    if (text.find(from) != std::string::npos) text = replace_all(text, from, to);
  }
  std::string_view rest = trim(text);
  // Accountants write a negative number in brackets.
  const bool is_in_brackets = rest.starts_with('(') && rest.ends_with(')');
  if (is_in_brackets) rest = trim(rest.substr(1, rest.size() - 2));
  const double sign = is_in_brackets ? -1.0 : 1.0;
  const double divisor = sign * (rest.ends_with('%') ? 100 : 1);
  if (rest.ends_with('%')) rest = trim(rest.substr(0, rest.size() - 1));
  if (rest.starts_with('+')) rest.remove_prefix(1);
  return {grouped_number(std::string(rest), '.') / divisor, grouped_number(std::string(rest), ',') / divisor};
}

std::optional<Quantity> read_duration(std::string_view text) {
  double days = 0;
  if (const std::size_t word = text.find(" day"); word != std::string_view::npos) {
    days = plain_number(text.substr(0, word), '.');
    text.remove_prefix(std::min(text.find_first_of("0123456789", word), text.size()));
  }
  const std::string ending = lower(text.substr(text.size() - std::min<std::size_t>(text.size(), 2)));
  const bool has_half_day = ending == "am" || ending == "pm";
  if (has_half_day) text = trim(text.substr(0, text.size() - 2));
  const double sign = text.starts_with('-') ? -1 : 1;
  const std::vector<std::string> parts = split(text.substr(sign < 0 ? 1 : 0), ":");
  if (parts.size() < 2 || parts.size() > 3) return std::nullopt;
  double seconds = 0;
  for (std::size_t at = 0; at < parts.size(); ++at) {
    double value =
        parts[at].find_first_not_of("0123456789.") == std::string::npos ? plain_number(parts[at], '.') : no_number;
    if (at > 0 && (value >= 60 || parts[at].substr(0, parts[at].find('.')).size() != 2)) return std::nullopt;
    if (at == 0 && has_half_day) value = std::fmod(value, 12) + (ending == "pm" ? 12 : 0);
    seconds = (60 * seconds) + value;
  }
  // Only seconds have a fraction.
  const bool has_two_parts = parts.size() == 2 && parts[1].size() == 2;
  seconds = (sign * seconds * (has_two_parts ? 60 : 1)) + (86'400 * days);
  if (std::isnan(seconds)) return std::nullopt;
  return Quantity{.number = {seconds, seconds},
                  .unit = duration_unit,
                  .is_spaced = true,
                  .has_two_parts = has_two_parts && !has_half_day};
}

std::string normal_form(std::string_view text, bool folds_case) {
  std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> mapped(nullptr, std::free);
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): utf8proc's options are bits.
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT |
                                                        UTF8PROC_IGNORE | (folds_case ? UTF8PROC_CASEFOLD : 0));
    utf8proc_uint8_t* result = nullptr;
    const auto length =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result, options);
    mapped.reset(result);
    if (length >= 0) text = {reinterpret_cast<const char*>(result), static_cast<std::size_t>(length)};
  }
  std::string key;
  for (const char character : text) {
    if (static_cast<unsigned char>(character) > ' ') {
      key +=
          folds_case && character >= 'A' && character <= 'Z' ? static_cast<char>(character + ('a' - 'A')) : character;
    } else if (!key.empty() && key.back() != ' ') {
      key += ' ';
    }
  }
  if (key.ends_with(' ')) key.pop_back();
  return key;
}

}  // namespace

NumberReading read_number(std::string_view text) {
  // Only a mark before exactly three digits could be either a decimal one or a separator of thousands.
  const auto may_group = [&](char mark) { return text.size() > 4 && text.size() < 9 && text[text.size() - 4] == mark; };
  const auto as_thousands = [&](double value) {
    const bool is_grouped = std::abs(value) >= 1 && std::abs(value) < 1000 && text[0] != '0' &&
                            std::ranges::all_of(text.substr(text.size() - 3), is_digit);
    return is_grouped ? std::round(1000 * value) : no_number;
  };
  if (const double value = plain_number(text, '.'); !std::isnan(value)) {
    if (may_group('.')) return {value, as_thousands(value)};
    return {value, value == std::floor(value) && text.find('.') == std::string_view::npos ? value : no_number};
  }
  if (const double value = plain_number(text, ','); !std::isnan(value)) {
    return {may_group(',') ? as_thousands(value) : no_number, value};
  }
  // A spreadsheet's accounting format writes 0 as a dash beside the currency.
  if (text.size() > 1 && (text.back() == '-' || text.front() == '-') && !currency_sign(text).empty() &&
      trim(replace_all(text, currency_sign(text), "")) == "-") {
    return {0, 0};
  }
  const auto is_letter = [](char character) {
    return (character | 0x20) >= 'a' && (character | 0x20) <= 'z' && (character | 0x20) != 'e';
  };
  return std::ranges::any_of(text, is_digit) && std::ranges::none_of(text, is_letter) ? formatted_number(text)
                                                                                      : NumberReading{};
}

std::optional<Quantity> read_quantity(std::string_view text) {
  if (text.size() < 40 && text.find(':') != std::string_view::npos) return read_duration(text);
  constexpr std::size_t longest_unit = 12;
  const auto is_capital = [](char character) { return character >= 'A' && character <= 'Z'; };
  Quantity quantity;
  if (text.size() > 4 && text[3] == ' ' && std::ranges::all_of(text.substr(0, 3), is_capital)) {
    quantity = {read_number(text.substr(4)), text.substr(0, 3), true};
  } else if (const std::size_t end = text.find_first_not_of("0123456789.,+- "); end > 0 && end < text.size()) {
    constexpr std::string_view no_break_space = "\u00a0";
    quantity = {read_number(trim(text.substr(0, end))), text.substr(end), text[end - 1] == ' '};
    if (quantity.unit.starts_with(no_break_space)) quantity.unit.remove_prefix(no_break_space.size());
  }
  // A last 2 or 3 is a power.
  std::string_view letters = quantity.unit;
  if (letters.size() > 1 && (letters.ends_with('2') || letters.ends_with('3'))) letters.remove_suffix(1);
  const auto is_of_unit = [](unsigned char byte) { return std::isalpha(byte) != 0 || byte >= 0x80 || byte == '/'; };
  if (letters.ends_with('.')) letters.remove_suffix(1);
  const bool has_unit =
      !letters.empty() && letters.size() <= longest_unit && letters != "/" && std::ranges::all_of(letters, is_of_unit);
  return has_unit && quantity.number.is_number() ? std::optional(quantity) : std::nullopt;
}

bool is_same_unit(std::string_view a, std::string_view b) {
  const auto singular = [](std::string_view unit) {
    return unit.size() > 2 && unit.ends_with('s') ? unit.substr(0, unit.size() - 1) : unit;
  };
  return singular(a) == singular(b);
}

std::string_view currency_sign(std::string_view text) {
  const auto* found = std::ranges::find_if(
      currency_signs, [&](std::string_view sign) { return text.find(sign) != std::string_view::npos; });
  return found == currency_signs.end() ? "" : *found;
}

std::optional<double> read_infinity(std::string_view text) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  const std::string word = text.size() == 3 || text.size() == 8 ? lower(text) : "";
  if (word != "inf" && word != "infinity" && word != "∞") return std::nullopt;
  return is_negative ? -infinity : infinity;
}

std::string normalized(std::string_view text) { return normal_form(text, false); }

std::string folded(std::string_view text) { return normal_form(text, true); }

}  // namespace trainctl
