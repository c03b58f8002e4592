#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// The shortest text that reads back as the same double.
std::string shortest(double value);

inline void append(std::string& out, std::string_view text) { out += text; }
inline void append(std::string& out, char character) { out += character; }
inline void append(std::string& out, std::integral auto value) { out += std::to_string(value); }
inline void append(std::string& out, std::floating_point auto value) { out += shortest(value); }
template <class Path>
  requires requires(const Path& path) { path.native(); }
void append(std::string& out, const Path& path) {
  out += path.native();
}

/// Joins text, numbers and paths. It stands in for <format>, which costs a second of compile time in every file.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out += before;
    append(out, item);
    before = separator;
  }
  return out;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names);
std::vector<std::string> split(std::string_view text, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string lower(std::string_view text);
std::string_view trim(std::string_view text);

std::string fixed(double value, int decimals);
std::string significant(double value, int digits);
/// A number as JSON: it reads back exactly, and is `null` if it is not finite.
std::string json_number(double value);
std::string with_commas(std::int64_t value);
std::string hex(std::uint64_t value);
std::string shape_text(std::span<const std::int64_t> shape);

/// `text` in double quotes, with the escapes that JSON and YAML share.
std::string in_quotes(std::string_view text);
/// `text` as one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// The first few of `names`, and how many more there are.
std::string few_of(std::span<const std::string> names, std::size_t most = 4);
/// "1 row" or "1,200 rows".
std::string counted(std::int64_t count, std::string_view noun);

/// Whether a glob matches a dotted name, or a part of it that ends before a dot: `head` and `*.bias` match `head.bias`.
bool matches_name(const std::string& pattern, const std::string& name);

/// Says that `pattern` matches none of `names`, and what they look like.
std::string no_match_message(const std::string& pattern, std::span<const std::string> names);

/// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> closest(std::string_view word, std::span<const std::string> candidates);
/// "did you mean x?" when a candidate is close, otherwise all the candidates.
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace trainctl
