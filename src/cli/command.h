#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace trainctl::cli {

inline constexpr std::string_view override_help =
    "An override is --a.b.c VALUE, --a.b.c=VALUE or a.b.c=VALUE. A registry name may be left out (optimizer.lr=0.1),\n"
    "and an unambiguous ending works (--lr 0.1). `trainctl describe` lists the keys.";

/// Declares a command's own options. It keeps CLI11, which is slow to compile, in one file.
class Options {
 public:
  virtual ~Options() = default;

  virtual void flag(const std::string& names, bool& value, const std::string& help) = 0;
  virtual void option(const std::string& names, std::string& value, const std::string& help) = 0;
  /// An option that may be given several times.
  virtual void repeated(const std::string& names, std::vector<std::string>& values, const std::string& help) = 0;
};

struct Invocation {
  std::vector<std::string> arguments;  ///< What is left after the command's own options, in order.
  std::vector<std::string> words;      ///< The whole command line.
};

class Command {
 public:
  struct About {
    std::string name;
    std::string usage;
    std::string summary;
    bool takes_overrides = false;
    bool prints_result = false;  ///< Its last line on stdout is JSON, even when it fails.
  };

  virtual ~Command() = default;
  virtual About about() const = 0;
  virtual void declare(Options& /*options*/) {}
  virtual ExitCode run(const Invocation& invocation) = 0;
};

std::vector<std::unique_ptr<Command>> all_commands();

std::unique_ptr<Command> fit_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> predict_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> init_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> sweep_command();
std::unique_ptr<Command> runs_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> describe_command();
std::unique_ptr<Command> completion_command();

struct DeclaredOption {
  std::string names;  ///< With commas between them.
  std::string help;
  bool takes_value = false;
};

std::vector<DeclaredOption> options_of(Command& command);

}  // namespace trainctl::cli
