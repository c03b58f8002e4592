#include "cli/command.h"

namespace trainctl::cli {
namespace {

struct OptionList final : Options {
  void flag(const std::string& names, bool& /*value*/, const std::string& help) override {
    all.push_back({names, help, false});
  }
  void option(const std::string& names, std::string& /*value*/, const std::string& help) override {
    all.push_back({names, help, true});
  }
  void repeated(const std::string& names, std::vector<std::string>& /*values*/, const std::string& help) override {
    all.push_back({names, help, true});
  }

  std::vector<DeclaredOption> all;
};

}  // namespace

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make :
       {init_command, fit_command, check_command, eval_command, predict_command, generate_command, export_command,
        inspect_command, sweep_command, runs_command, report_command, describe_command, completion_command}) {
    commands.push_back(make());
  }
  return commands;
}

std::vector<DeclaredOption> options_of(Command& command) {
  OptionList list;
  command.declare(list);
  return list.all;
}

}  // namespace trainctl::cli
