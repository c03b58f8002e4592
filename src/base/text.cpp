#include "base/text.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace trainctl {
namespace {

template <class... Format>
std::string number_text(auto value, Format... format) {
  std::array<char, 400> buffer;  // Holds the largest double in fixed notation.
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format...).ptr};
}

/// Edits that turn `a` into `b`; swapping two neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const std::size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string shortest(double value) { return number_text(value); }
std::string fixed(double value, int decimals) { return number_text(value, std::chars_format::fixed, decimals); }
std::string significant(double value, int digits) {
  // The sign of a NaN means nothing.
  return std::isnan(value) ? "nan" : number_text(value, std::chars_format::general, digits);
}

std::string json_number(double value) {
  if (!std::isfinite(value)) return "null";
  // A count is written out: 100000, not 1e+05.
  return value == std::floor(value) && std::abs(value) < 1e15 ? fixed(value, 0) : shortest(value);
}

std::string hex(std::uint64_t value) {
  const std::string digits = number_text(value, 16);
  return std::string(16 - digits.size(), '0') + digits;
}

std::string with_commas(std::int64_t value) {
  std::string text = std::to_string(value);
  const std::size_t sign = value < 0 ? 1 : 0;
  for (std::size_t end = text.size(); end > 3 + sign; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string shape_text(std::span<const std::int64_t> shape) { return cat('[', join(shape, ", "), ']'); }

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (std::size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  return join(split(text, from), to);
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& character : out) character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  return out;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (character == '"' || character == '\\') {
      out += cat('\\', character);
    } else if (code < 0x20 || code == 0x7f) {
      out += "\\u" + hex(code).substr(12);
    } else {
      out += character;
    }
  }
  return out + '"';
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("_-+=./:,@%").find(character) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return cat('\'', replace_all(text, "'", "'\\''"), '\'');
}

std::optional<std::string> closest(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t longest_word = 200;
  if (word.size() > longest_word) return std::nullopt;
  const std::string wanted = lower(word);
  std::size_t limit = std::clamp<std::size_t>(word.size() / 3, 1, 4) + 1;
  std::optional<std::string> best;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(wanted, lower(candidate));
    if (distance < limit) {
      limit = distance;
      best = candidate;
    }
  }
  if (best || word.size() < 4) return best;
  const auto longer = std::ranges::find_if(
      candidates, [&](const std::string& candidate) { return lower(candidate).find(wanted) != std::string::npos; });
  return longer == candidates.end() ? std::nullopt : std::optional(*longer);
}

std::string suggestion(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t most_listed = 16;
  if (const auto best = closest(word, candidates)) return cat("did you mean ", *best, "?");
  if (candidates.empty()) return "nothing can be set here";
  if (candidates.size() > most_listed) return "`trainctl describe` lists the keys";
  return "choose from " + join(candidates, ", ");
}

std::string few_of(std::span<const std::string> names, std::size_t most) {
  return join(names.first(std::min(most, names.size())), ", ") +
         (names.size() > most ? cat(" and ", names.size() - most, " more") : "");
}

std::string counted(std::int64_t count, std::string_view noun) {
  return cat(with_commas(count), ' ', noun, count == 1 ? "" : "s");
}

bool matches_name(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 || fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::string no_match_message(const std::string& pattern, std::span<const std::string> names) {
  std::vector<std::string> layers;
  for (const std::string& name : names) {
    if (const std::string top = name.substr(0, name.find('.')); std::ranges::count(layers, top) == 0) {
      layers.push_back(top);
    }
  }
  auto near = closest(pattern, layers);
  if (!near) near = closest(pattern, names);
  return cat(in_quotes(pattern), " matches nothing; ",
             near ? cat("did you mean ", *near, "?") : "the names start with " + few_of(layers, 12));
}

}  // namespace trainctl
