#include "cli/values.h"

#include <algorithm>

#include "config/codec.h"

namespace trainctl::cli {

Error usage_error(const Command& command, std::string_view cause) {
  const Command::About about = command.about();
  return Error(ExitCode::bad_recipe, about.name, ": ", cause, "; write trainctl ", about.name, ' ', about.usage);
}

void refuse_misspelt_option(Command& command, const std::string& name, const std::vector<std::string>& keys) {
  std::vector<std::string> names = {"help"};
  for (const DeclaredOption& option : options_of(command)) {
    for (const std::string& spelling : split(option.names, ",")) {
      if (spelling.starts_with("--")) names.push_back(option_name(spelling));
    }
  }
  const std::vector<std::string> options = names;
  names.insert(names.end(), keys.begin(), keys.end());
  if (const auto meant = closest(name, names); meant && meant != name && std::ranges::count(options, *meant) > 0) {
    throw Error(ExitCode::bad_recipe, "--", name, ": unknown option; did you mean --", *meant, "?");
  }
}

std::string option_name(const std::string& word) { return word.starts_with("--") ? split(word.substr(2), "=")[0] : ""; }

const std::vector<std::string>& plain_arguments(const Invocation& invocation, Command& command, std::size_t count) {
  const auto& arguments = invocation.arguments;
  for (const std::string& word : arguments) {
    if (!word.starts_with("--")) continue;
    refuse_misspelt_option(command, option_name(word));
    throw Error(ExitCode::bad_recipe, word, ": unknown option; see trainctl ", command.about().name, " --help");
  }
  if (arguments.size() > count) throw usage_error(command, "cannot take " + join(arguments, " "));
  if (arguments.size() < count) throw usage_error(command, "an argument is missing");
  if (std::ranges::count(arguments, "") > 0) throw usage_error(command, "an argument is empty");
  return arguments;
}

const std::string& first_argument(const Invocation& invocation, const Command& command, std::string_view what) {
  const auto& arguments = invocation.arguments;
  if (arguments.empty() || arguments[0].starts_with("--")) throw usage_error(command, cat(what, " must come first"));
  if (arguments[0].empty()) throw usage_error(command, "an argument is empty");
  return arguments[0];
}

std::int64_t count_option(std::string_view name, const std::string& text, std::int64_t least, std::int64_t most) {
  return read_option(name, [&] {
    const std::int64_t count = Codec<std::int64_t>::read(Node::scalar(text));
    if (count < least) throw BadValue(text, " is too small; it must be at least ", least);
    if (count > most) throw BadValue(text, " is too large; it must be at most ", most);
    return count;
  });
}

}  // namespace trainctl::cli
