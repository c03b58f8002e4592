#include "export/local_paths.h"

#include <algorithm>
#include <array>
#include <regex>

#include "config/yaml_writer.h"
#include "recipe/recipe.h"

namespace trainctl {
namespace {

std::string last_part(const std::string& path) {
  const std::string name = (fs::path(path) / "").parent_path().filename();
  return name.empty() ? "." : name;
}

std::string replaced(const std::string& text, const std::regex& pattern) {
  std::string result;
  auto rest = text.begin();
  for (std::sregex_iterator match(text.begin(), text.end(), pattern); match != std::sregex_iterator(); ++match) {
    result.append(rest, (*match)[1].first).append(last_part(match->str(1)));
    rest = (*match)[1].second;
  }
  return result.append(rest, text.end());
}

/// Their values are the data's own words, which may well start with a slash.
bool names_columns(std::string_view key) {
  return is_among(key,
                  {"target", "id", "text", "columns", "types", "missing", "delimiter", "field", "inputs", "targets",
                   "val_group", "val_time", "positive_class", "prompt_field", "completion_field", "label"}) ||
         is_among(key, {"weight", "output", "tag_names", "prompt", "query_prompt", "document_prompt"});
}

/// Returns whether it changed anything.
bool hide_in(Node& value) {
  static const std::regex within_command(R"((?:^|[\s='"])((?:file://)?/[^\s'"/][^\s'"]{0,4096}))");
  const bool is_choice = value.is(Node::Kind::mapping) && value.key != "types";
  if (names_columns(value.key) && !is_choice) return false;
  const std::string before = value.text;
  value.text = before.starts_with('/') ? last_part(before) : replaced(before, within_command);
  bool has_changed = value.text != before;
  value.is_text = value.is_text || has_changed;
  for (Node& child : value.children) has_changed = hide_in(child) || has_changed;
  return has_changed;
}

}  // namespace

void hide_local_paths(Assets& files) {
  static const std::regex in_json(
      R"re("(?:\w{0,64}_(?:path|file|dir)|tokenizer|tokenizer_name)":\s{0,8}"(/[^"]{0,4096})")re");
  for (auto& [name, text] : files) {
    if (name == "recipe.yaml") {
      Node recipe = Recipe::parse_stored(text, name);
      if (hide_in(recipe)) text = to_yaml(recipe);
    } else if (name.ends_with("config.json") || name == "preprocessing.json") {
      text = replaced(text, in_json);
    }
  }
}

}  // namespace trainctl
