#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/installation.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/commit.h"
#include "cli/output.h"
#include "cli/values.h"
#include "config/manual.h"
#include "distributed/launch/cuda_loader.h"
#include "kernels/platform.h"
#include "recipe/recipe.h"
#include "version.h"

namespace trainctl::cli {
namespace {

class Cli11Options final : public Options {
 public:
  explicit Cli11Options(CLI::App& app) : app_(app) {}

  void flag(const std::string& names, bool& value, const std::string& help) override {
    app_.add_flag(names, value, help);
  }
  void option(const std::string& names, std::string& value, const std::string& help) override {
    app_.add_option(names, value, help)->take_last()->type_name("VALUE");
  }
  void repeated(const std::string& names, std::vector<std::string>& values, const std::string& help) override {
    app_.add_option_function<std::string>(
            names, [&values](const std::string& value) { values.push_back(value); }, help)
        ->trigger_on_parse()
        ->type_name("VALUE");
  }

 private:
  CLI::App& app_;
};

std::string overview(const std::vector<std::unique_ptr<Command>>& commands) {
  std::string text = "trainctl trains a model from a YAML recipe.\n\nUsage: trainctl COMMAND [ARGUMENT...]\n\n";
  for (const auto& command : commands) {
    const Command::About about = command->about();
    text += cat("  ", about.name, std::string(12 - about.name.size(), ' '), about.summary, '\n');
  }
  text += "\n`trainctl COMMAND --help` says more about one. `trainctl --version` prints the version.\n";
  if (const auto shipped = shipped_folder()) {
    text += cat("To start: trainctl fit ", shell_word((*shipped / "recipes/quickstart.yaml").string()), '\n');
  }
  return text;
}

std::string version_line() {
  return cat("trainctl " TRAINCTL_VERSION " (commit ", commit(), ", LibTorch ", kernels::libtorch_version(), ", ",
             kernels::instruction_set(), ")\n");
}

[[noreturn]] void refuse_command(const std::string& word, const std::vector<std::unique_ptr<Command>>& commands) {
  std::vector<std::string> names(commands.size());
  std::ranges::transform(commands, names.begin(), [](const auto& command) { return command->about().name; });
  throw Error(ExitCode::bad_recipe, word, ": unknown command; ",
              path_exists(word) ? "did you mean trainctl fit " + shell_word(word) + "?" : suggestion(word, names));
}

void refuse_misspelt_options(Command& command, const std::vector<std::string>& arguments) {
  std::vector<std::string> keys = all_key_names(recipe_kind);
  for (const std::string& key : all_key_names(recipe_kind)) keys.push_back(split(key, ".").back());
  for (const std::string& word : arguments) {
    if (word.starts_with("--")) refuse_misspelt_option(command, option_name(word), keys);
  }
}

ExitCode run_command(Command& command, const std::vector<std::string>& words) {
  const Command::About about = command.about();
  CLI::App app(about.summary, "trainctl " + about.name);
  app.allow_extras()->usage(cat("Usage: trainctl ", about.name, ' ', about.usage));
  if (about.takes_overrides) app.footer(std::string(override_help));
  Cli11Options options(app);
  command.declare(options);
  try {
    app.parse(std::vector(words.rbegin(), words.rend() - 2));
  } catch (const CLI::CallForHelp&) {
    print_output(app.help());
    return ExitCode::ok;
  } catch (const CLI::ParseError& error) {
    const std::string cause = replace_all(error.what(), "1 required VALUE missing", "has no value");
    throw Error(ExitCode::bad_recipe, cause, "; see trainctl ", about.name, " --help");
  }
  std::vector<std::string> arguments = app.remaining();
  std::erase(arguments, "--");
  try {
    return command.run({arguments, words});
  } catch (const Error& error) {
    // An option that the command does not have passes for a key.
    if (about.takes_overrides && error.code() == ExitCode::bad_recipe) refuse_misspelt_options(command, arguments);
    throw;
  }
}

ExitCode run(std::vector<std::string> words) {
  bool prints_result = false;
  try {
    const auto commands = all_commands();
    if (words.size() == 3 && words[1] == "help" && words[2] != "help" && !words[2].starts_with('-')) {
      words = {words[0], words[2], "--help"};
    }
    const std::string first = words.size() > 1 ? words[1] : "--help";
    if (first == "--version" || first == "--help" || first == "-h" || first == "help") {
      print_output(first == "--version" ? version_line() : overview(commands));
      return words.size() > 1 ? ExitCode::ok : ExitCode::bad_recipe;
    }
    if (first == "-f" || first.starts_with("--file")) {  // As Composer's script is called.
      words.insert(words.begin() + 1, "fit");
    }
    const auto command = std::ranges::find(commands, words[1], [](const auto& one) { return one->about().name; });
    if (command == commands.end()) refuse_command(first, commands);
    prints_result = (*command)->about().prints_result;
    return run_command(**command, words);
  } catch (...) {
    const Result failure = Result::of_failure(std::current_exception());
    if (prints_result) return report(failure);
    log::failure(failure.error);
    return failure.code;
  }
}

/// Otherwise the next file to be opened takes a closed stream's number, and messages are written into it. The stand-in
/// is open the wrong way, so that using it still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) (void)::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace
}  // namespace trainctl::cli

int main(int argc, char** argv) {
  trainctl::kernels::obey_cpu_capability();
  trainctl::cli::occupy_closed_streams();
  trainctl::dist::load_cuda();
  // A closed pipe or a limit on file size is then an error that can be reported, and not sudden death.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  const trainctl::ExitCode code = trainctl::cli::run({argv, argv + argc});
  // All files are closed. Taking LibTorch's operator tables apart would only add a tenth of a second.
  std::quick_exit(static_cast<int>(code));
}
