#include "io/tabular/prediction_file.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

namespace trainctl {
namespace {

/// The names in a CSV's header, or in a JSON object, up to the end of the line. The last may be cut off.
std::vector<std::string> column_names(std::string_view start) {
  const bool is_json = start.starts_with('{');
  std::vector<std::string> names(1);
  bool is_quoted = false;
  bool is_value = false;
  for (std::size_t i = is_json ? 1 : 0; i < start.size(); ++i) {
    const char character = start[i];
    if (is_json && character == '\\') {
      ++i;
    } else if (character == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && character == '\n') {
      return names;
    } else if (!is_quoted && character == ',') {
      names.emplace_back();
      is_value = false;
    } else if (!is_quoted && is_json) {
      is_value = is_value || character == ':';
    } else if (!is_value) {
      names.back() += character;
    }
  }
  if (names.size() > 1) names.pop_back();
  return names;
}

bool is_numbered(std::string_view name, std::string_view stem) {
  if (!name.starts_with(stem)) return false;
  name.remove_prefix(stem.size());
  return name.empty() || (name[0] == '_' && name.find_first_not_of("0123456789", 1) == std::string_view::npos);
}

}  // namespace

bool looks_like_predictions(std::string_view start) {
  const std::vector<std::string> names = column_names(start);
  const auto is_written = [](const std::string& name) {
    return is_numbered(name, "prediction") || is_numbered(name, "confidence") || name.starts_with("probability_");
  };
  const std::span written = std::span(names).subspan(is_numbered(names[0], "prediction") ? 0 : 1);
  return !written.empty() && is_numbered(written[0], "prediction") && std::ranges::all_of(written, is_written);
}

}  // namespace trainctl
