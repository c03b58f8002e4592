#include "base/name_template.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>

#include "base/error.h"

namespace trainctl {
namespace {

std::int64_t processes = 1;
std::int64_t local_processes = 1;
std::array<std::int64_t, 3> own_ranks{};

/// C++ took its format specifications from Python, except for digit grouping, which is added here.
std::string format_value(const Placeholders::mapped_type& value, const std::string& name, const std::string& format) {
  const std::size_t grouping = format.find_last_of(",_");
  const auto* count = std::get_if<std::int64_t>(&value);
  if (count != nullptr && grouping == 0 && (format.size() == 1 || format.substr(1) == "d")) {
    return replace_all(with_commas(*count), ",", format.substr(0, 1));
  }
  try {
    const std::string pattern = cat("{:", format, "}");
    return std::visit([&](const auto& item) { return std::vformat(pattern, std::make_format_args(item)); }, value);
  } catch (const std::format_error&) {
    throw BadValue(in_quotes(format), " is not a format for {", name, "}; an example that pads a count is {batch:06d}");
  }
}

bool is_formatted_count(std::string_view text, const std::string& name, const std::string& format) {
  const bool in_hex = format.ends_with('x') || format.ends_with('X');
  std::string digits(text);
  std::erase_if(digits, [&](unsigned char character) {
    return (in_hex ? std::isxdigit(character) : std::isdigit(character)) == 0;
  });
  int base = in_hex ? 16 : 10;
  if (format.ends_with('o')) base = 8;
  if (format.ends_with('b')) base = 2;
  std::int64_t count = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), count, base);
  return format_value(count, name, format) == text;
}

}  // namespace

Placeholders run_placeholders(const std::string& run_name) {
  constexpr std::int64_t first = 0;

  return {{"run_name", run_name}, {"rank", first},           {"local_rank", first},
          {"node_rank", first},   {"world_size", processes}, {"local_world_size", local_processes}};
}

Placeholders own_placeholders(const std::string& run_name) {
  Placeholders values = run_placeholders(run_name);
  values["rank"] = own_ranks.at(0);
  values["local_rank"] = own_ranks.at(1);
  values["node_rank"] = own_ranks.at(2);
  return values;
}

void set_own_ranks(std::int64_t rank, std::int64_t local_rank, std::int64_t node_rank) {
  own_ranks = {rank, local_rank, node_rank};
}

void set_process_counts(std::int64_t world_size, std::int64_t local_world_size) {
  processes = world_size;
  local_processes = local_world_size;
}

Placeholders with_clock(Placeholders values, const Clock& clock) {
  for (const auto& [name, counter] : clock_counters) values[std::string(name)] = clock.*counter;
  return values;
}

NameTemplate::NameTemplate(std::string_view text) : text_(text) {
  while (!text.empty()) {
    if (text.starts_with("{{") || text.starts_with("}}")) {
      tail_ += text[0];
      text.remove_prefix(2);
    } else if (text[0] != '{' && text[0] != '}') {
      tail_ += text[0];
      text.remove_prefix(1);
    } else {
      const std::size_t end = text.find_first_of("{}", 1);
      if (text[0] == '}' || end == std::string_view::npos || text[end] == '{') {
        throw BadValue(in_quotes(text_), " has an unmatched brace; write {{ or }} for a brace in the name");
      }
      const std::string_view inside = text.substr(1, end - 1);
      const std::size_t colon = std::min(inside.find(':'), inside.size());
      parts_.push_back({std::exchange(tail_, {}), std::string(inside.substr(0, colon)),
                        std::string(inside.substr(std::min(colon + 1, inside.size())))});
      text.remove_prefix(end + 1);
    }
  }
}

NameTemplate NameTemplate::literal(std::string_view text) {
  return NameTemplate(replace_all(replace_all(text, "{", "{{"), "}", "}}"));
}

std::vector<std::string> NameTemplate::placeholders() const {
  std::vector<std::string> names(parts_.size());
  std::ranges::transform(parts_, names.begin(), &Part::name);
  return names;
}

std::string NameTemplate::fill(const Placeholders& values) const {
  std::string out;
  for (const Part& part : parts_) {
    const auto value = values.find(part.name);
    if (value == values.end()) {
      std::vector<std::string> names;
      for (const auto& known : values) names.push_back(known.first);
      throw BadValue("{", part.name, "} is not a placeholder here; ", suggestion(part.name, names));
    }
    out += part.before + format_value(value->second, part.name, part.format);
  }
  return out + tail_;
}

bool NameTemplate::matches(std::string_view name, const Placeholders& known) const {
  return matches_from(0, name, known);
}

bool NameTemplate::matches_from(std::size_t index, std::string_view name, const Placeholders& known) const {
  if (index == parts_.size()) return name == tail_;
  const Part& part = parts_[index];
  if (!name.starts_with(part.before)) return false;
  name.remove_prefix(part.before.size());
  if (const auto value = known.find(part.name); value != known.end()) {
    const std::string text = format_value(value->second, part.name, part.format);
    return name.starts_with(text) && matches_from(index + 1, name.substr(text.size()), known);
  }
  for (std::size_t length = 1; length <= name.size(); ++length) {
    if (is_formatted_count(name.substr(0, length), part.name, part.format) &&
        matches_from(index + 1, name.substr(length), known)) {
      return true;
    }
  }
  return false;
}

}  // namespace trainctl
