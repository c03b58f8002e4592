#include "config/arguments.h"

#include <unistd.h>

#include "base/files.h"

namespace trainctl {
namespace {

constexpr std::string_view variable_prefix = "TRAINCTL_";

bool is_file(const std::string& word) {
  std::error_code ignored;
  return fs::exists(word, ignored) && !fs::is_directory(word, ignored);
}

/// Whether `word`, which follows `flag`, is a value of it and not the next recipe or override.
bool is_value_of(const Override& flag, const std::string& word) {
  const std::string extension = lower(fs::path(word).extension().native());
  if (is_file(word) && (extension == ".yaml" || extension == ".yml")) return false;
  if (flag.words.empty()) return true;
  return word.find('=') == std::string::npos && !(extension == ".json" && is_file(word));
}

Override from_variable(const std::string& variable) {
  const std::size_t equals = variable.find('=');
  const std::string name = variable.substr(0, equals);
  return {.key = replace_all(lower(name.substr(variable_prefix.size())), "__", "."),
          .words = {variable.substr(equals + 1)},
          .is_variable = true,
          .origin = {name}};
}

}  // namespace

Override Override::parse(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  Override result{.key = std::string(assignment.substr(0, equals)), .origin = {"command line"}};
  if (equals == std::string_view::npos) return result;
  result.words = {std::string(assignment.substr(equals + 1))};
  if (result.key.ends_with('+') || result.key.ends_with('-')) {
    result.action = result.key.back() == '+' ? Action::append : Action::remove;
    result.key.pop_back();
  }
  return result;
}

RecipeSources parse_arguments(std::span<const std::string> arguments, std::span<const std::string> environment) {
  RecipeSources sources;
  for (const std::string& variable : environment) {
    if (variable.starts_with(variable_prefix)) {
      sources.overrides.push_back(from_variable(variable));
    } else if (const std::size_t equals = variable.find('='); equals != std::string::npos) {
      sources.variables[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
  }
  bool flag_is_open = false;
  for (const std::string& word : arguments) {
    const bool has_equals = word.find('=') != std::string::npos;
    if (word == "--bf16") {
      sources.overrides.push_back(Override::parse("precision=bf16"));
      flag_is_open = false;
    } else if (word.starts_with("--")) {
      sources.overrides.push_back(Override::parse(word.substr(2)));
      sources.overrides.back().may_be_bare = !has_equals;
      flag_is_open = !has_equals;
    } else if (flag_is_open && is_value_of(sources.overrides.back(), word)) {
      sources.overrides.back().words.push_back(word);
    } else if (word.starts_with('-') && !is_file(word)) {
      throw Error(ExitCode::bad_recipe, word,
                  ": unknown option; a key takes two dashes (--seed 1), and --help lists the options");
    } else {
      flag_is_open = false;
      if (has_equals && !is_file(word)) {
        sources.overrides.push_back(Override::parse(word));
      } else {
        sources.files.push_back(expand_home(word));
      }
    }
  }
  return sources;
}

std::vector<std::string> process_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

}  // namespace trainctl
