#include "data/table/column_names.h"

#include <algorithm>

#include "base/text.h"
#include "io/tabular/cell_values.h"

namespace trainctl {

namespace {

using Words = std::initializer_list<std::string_view>;

std::string last_word(const std::string& name) {
  const std::string key = folded(name);
  return key.substr(key.find_last_of(" _-.") + 1);
}

}  // namespace

bool is_named_like_id(const std::string& name) {
  const std::string key = folded(name);
  const bool is_camel_case = (name.ends_with("Id") || name.ends_with("ID")) && name.size() > 2 &&
                             std::islower(static_cast<unsigned char>(name[name.size() - 3])) != 0;
  return is_camel_case || key.ends_with("_id") || key.ends_with(" id") || key.ends_with("-id") ||
         key.ends_with(".id") || key.starts_with("unnamed: ") ||
         std::string_view(" id index rowid row uuid key # column_1 __index_level_0__ ").find(cat(' ', key, ' ')) !=
             std::string_view::npos;
}

bool is_named_like_code(const std::string& name) {
  const std::string key = folded(name);
  const bool counts_lines = key.ends_with("of code") || key.ends_with("of_code");
  return (is_named_like_id(name) && name != "column_1") ||
         (is_among(last_word(name), {"code", "zip", "zipcode", "postcode"}) && !counts_lines);
}

bool is_named_like_group(const std::string& name) {
  std::string key = folded(name);
  for (const std::string_view ending : {"id", "no", "nbr", "number", "#", "_", " "}) {
    if (key.ends_with(ending)) key.resize(key.size() - ending.size());
  }
  return (is_named_like_id(name) && name != "column_1") ||
         is_among(key, {"patient", "subject", "participant", "person", "user", "customer", "speaker", "session"});
}

bool is_named_like_classes(const std::string& name) {
  return is_named_like_code(name) || is_among(last_word(name), {"label", "labels", "class", "category", "type",
                                                                "intent", "species", "topic", "cluster", "tag"});
}

bool is_named_like_any_target(const std::string& name) {
  return name.starts_with("column_") || is_among(folded(name), {"y", "target", "outcome", "output", "label", "labels"});
}

bool is_named_like_date(const std::string& name) {
  const std::string key = folded(name);
  if (key.ends_with("to date") || key.ends_with("to_date") || name.ends_with("ToDate")) return false;
  return is_among(last_word(name), {"date", "datetime", "timestamp"}) || name.ends_with("Date") ||
         key.ends_with("_at") || key.starts_with("date") || key == "day";
}

bool is_named_like_time(const std::string& name) {
  return is_named_like_date(name) || is_among(last_word(name), {"time", "year", "month", "week", "day"});
}

}  // namespace trainctl
