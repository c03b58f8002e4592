#include "cli/command.h"

#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "base/terminal.h"
#include "config/codec.h"
#include "distributed/config.h"
#include "distributed/launch.h"

namespace trainctl::cli {

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make :
       {init_command, fit_command, check_command, eval_command, predict_command, generate_command, export_command,
        inspect_command, sweep_command, runs_command, report_command, describe_command, completion_command}) {
    commands.push_back(make());
  }
  return commands;
}

ExitCode report(const Result& result) {
  if (!result.error.empty() && dist::shows_failures()) log::failure(result.error);
  if (dist::is_rank0()) print_line(Stream::out, result.to_json());
  return result.code;
}

void print_output(const std::string& text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!is_written && errno != EPIPE) {
    throw Error(ExitCode::surroundings, "stdout: cannot write: ", std::generic_category().message(errno),
                "; send it elsewhere");
  }
}

const std::vector<std::string>& plain_arguments(const Invocation& invocation, const Command& command,
                                                std::size_t count) {
  const auto& arguments = invocation.arguments;
  const bool has_option =
      std::ranges::any_of(arguments, [](const std::string& word) { return word.starts_with("--"); });
  if (arguments.size() == count && !has_option) return arguments;
  const Command::About about = command.about();
  throw Error(
      ExitCode::bad_recipe, about.name, ": ",
      arguments.size() < count && !has_option ? "an argument is missing" : "cannot take " + join(arguments, " "),
      "; write trainctl ", about.name, ' ', about.usage);
}

std::int64_t count_option(const std::string& name, const std::string& text, std::int64_t least) {
  try {
    const std::int64_t count = Codec<std::int64_t>::read(Node::scalar(text));
    if (count < least) throw BadValue(text, " is too small; it must be at least ", least);
    return count;
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_recipe, name, ": ", error.what());
  }
}

}  // namespace trainctl::cli
