#include "io/tabular/prediction_file.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"
#include "io/tabular/prediction_writer.h"
#include "io/tabular/row_source.h"

namespace trainctl {
namespace {

/// The names in a CSV's header, or in a JSON object, up to the end of the line. The last may be cut off.
std::vector<std::string> column_names(std::string_view start) {
  const bool is_json = start.starts_with('{');
  std::vector<std::string> names(1);
  bool is_quoted = false;
  bool is_value = false;
  int lists_open = 0;
  for (std::size_t i = is_json ? 1 : 0; i < start.size(); ++i) {
    const char character = start[i];
    if (is_json && character == '\\') {
      ++i;
    } else if (character == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && character == '\n') {
      return names;
    } else if (!is_quoted && is_json && (character == '[' || character == ']')) {
      lists_open += character == '[' ? 1 : -1;
    } else if (!is_quoted && character == ',' && lists_open == 0) {
      names.emplace_back();
      is_value = false;
    } else if (!is_quoted && is_json) {
      is_value = is_value || character == ':';
    } else if (!is_value) {
      names.back() += character;
    }
  }
  if (names.size() > 1 && !is_value) names.pop_back();
  return names;
}

bool is_numbered(std::string_view name, std::string_view stem) {
  if (!name.starts_with(stem)) return false;
  name.remove_prefix(stem.size());
  return name.empty() || (name[0] == '_' && name.find_first_not_of("0123456789", 1) == std::string_view::npos);
}

}  // namespace

bool looks_like_predictions(const fs::path& file, std::string_view start) {
  if (is_own_npy(start) || is_own_coco(start)) return true;
  const std::vector<std::string> names =
      start.starts_with("PAR1") ? open_rows(file, {.keeps_nested = true})->columns() : column_names(start);
  if (names.empty()) return false;
  const auto is_result = [](const std::string& name) {
    return name == "prediction" || name.starts_with("prediction_") || is_numbered(name, "embedding");
  };
  const auto is_written = [&](const std::string& name) {
    return is_result(name) || name == "confidence" || name.starts_with("confidence_") ||
           name.starts_with("probability_") || name.starts_with("quantile_");
  };
  const std::span written = std::span(names).subspan(is_result(names[0]) ? 0 : 1);
  if (is_among(join(written, ","),
               {"type,text,start,end,score", "class,score,left,top,right,bottom", "width,height,prediction"})) {
    return true;
  }
  return !written.empty() && is_result(written[0]) && std::ranges::all_of(written, is_written);
}

}  // namespace trainctl
