#include "cli/command.h"
#include "train/draft.h"

namespace trainctl::cli {

namespace {

class Init final : public Command {
 public:
  About about() const override {
    return {"init", "DATA [--target COLUMN] [KEY=VALUE...] [-o FILE]",
            "Print a recipe for a table, text, a folder of images or arrays."};
  }

  void declare(Options& options) override {
    options.option("--target", target_,
                   "The column to predict. Default: a guess. KEY=VALUE sets the data's other keys.");
    options.option("-o,--output", output_, "Write the recipe to this new file.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::span<const std::string> arguments = invocation.arguments;
    if (arguments.empty() || arguments[0].starts_with("--")) {
      throw Error(ExitCode::bad_recipe, "init: the data must come first; write trainctl init ", about().usage);
    }
    if (path_exists(output_)) throw Error(ExitCode::bad_recipe, output_, ": exists already; name a new file");
    RecipeSources keys = parse_arguments(arguments.subspan(1), {});
    if (!keys.files.empty()) {
      throw Error(ExitCode::bad_recipe, "init: cannot take ", keys.files[0], "; write trainctl init ", about().usage);
    }
    if (!target_.empty()) keys.overrides.push_back({.key = "target", .words = {target_}, .origin = {"--target"}});
    const std::string recipe = draft_recipe(expand_home(arguments[0]), keys.overrides);
    output_.empty() ? print_output(recipe) : write_file(output_, recipe);
    return ExitCode::ok;
  }

 private:
  std::string target_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> init_command() { return std::make_unique<Init>(); }

}  // namespace trainctl::cli
