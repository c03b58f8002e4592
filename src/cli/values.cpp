#include "cli/values.h"

#include <algorithm>

#include "config/codec.h"

namespace trainctl::cli {

Error usage_error(const Command& command, std::string_view cause) {
  const Command::About about = command.about();
  return Error(ExitCode::bad_recipe, about.name, ": ", cause, "; write trainctl ", about.name, ' ', about.usage);
}

const std::vector<std::string>& plain_arguments(const Invocation& invocation, const Command& command,
                                                std::size_t count) {
  const auto& arguments = invocation.arguments;
  const bool has_option =
      std::ranges::any_of(arguments, [](const std::string& word) { return word.starts_with("--"); });
  if (arguments.size() > count || has_option) throw usage_error(command, "cannot take " + join(arguments, " "));
  if (arguments.size() < count) throw usage_error(command, "an argument is missing");
  return arguments;
}

const std::string& first_argument(const Invocation& invocation, const Command& command, std::string_view what) {
  const auto& arguments = invocation.arguments;
  if (arguments.empty() || arguments[0].starts_with("--")) throw usage_error(command, cat(what, " must come first"));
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
