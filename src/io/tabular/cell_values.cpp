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

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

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
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> spellings = {{{"\u00a0", " "},
                                                                                       {"\u202f", " "},
                                                                                       {"\u2019", "'"},
                                                                                       {"\u2212", "-"},
                                                                                       {"$", ""},
                                                                                       {"€", ""},
                                                                                       {"£", ""},
                                                                                       {"¥", ""},
                                                                                       {"₹", ""}}};
  std::string text(written);
  for (const auto& [from, to] : spellings) {
    if (text.find(from) != std::string::npos) text = replace_all(text, from, to);
  }
  std::string_view rest = trim(text);
  const double divisor = rest.ends_with('%') ? 100 : 1;
  if (rest.ends_with('%')) rest = trim(rest.substr(0, rest.size() - 1));
  if (rest.starts_with('+')) rest.remove_prefix(1);
  return {grouped_number(std::string(rest), '.') / divisor, grouped_number(std::string(rest), ',') / divisor};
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
  const auto is_letter = [](char letter) {
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z' && (letter | 0x20) != 'e';
  };
  return std::ranges::any_of(text, is_digit) && std::ranges::none_of(text, is_letter) ? formatted_number(text)
                                                                                      : NumberReading{};
}

std::string folded(std::string_view text) {
  std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> mapped(nullptr, std::free);
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): utf8proc's options are bits.
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT |
                                                        UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    utf8proc_uint8_t* result = nullptr;
    const auto length =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result, options);
    mapped.reset(result);
    if (length >= 0) text = {reinterpret_cast<const char*>(result), static_cast<std::size_t>(length)};
  }
  std::string key;
  for (const char letter : text) {
    if (static_cast<unsigned char>(letter) > ' ') {
      key += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + ('a' - 'A')) : letter;
    } else if (!key.empty() && key.back() != ' ') {
      key += ' ';
    }
  }
  if (key.ends_with(' ')) key.pop_back();
  return key;
}

}  // namespace trainctl
