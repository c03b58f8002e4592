#include <algorithm>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "draft/draft.h"

namespace trainctl::cli {

namespace {

class Init final : public Command {
 public:
  About about() const override {
    return {.name = "init",
            .usage = "DATA [--target COLUMN] [KEY=VALUE...] [-o FILE]",
            .summary = "Print a recipe for a table, text, arrays, or images with classes, masks or boxes."};
  }

  void declare(Options& options) override {
    options.repeated(
        "--target", targets_,
        "The column to predict, once for each of several. Default: a guess. KEY=VALUE sets the data's other keys, or "
        "objective=embedding.");
    options.option("-o,--output", output_, "Write the recipe to this new file.");
  }

  ExitCode run(const Invocation& invocation) override {
    const fs::path data = expand_home(first_argument(invocation, *this, "the data"));
    const std::optional<fs::path> file = output_file(output_);
    if (file) require_new(*file);
    RecipeSources keys = parse_arguments(std::span(invocation.arguments).subspan(1), {});
    if (!keys.files.empty()) throw usage_error(*this, cat("cannot take ", keys.files[0]));
    if (!targets_.empty()) keys.overrides.push_back({.key = "target", .words = targets_, .origin = {"--target"}});
    if (std::ranges::count(keys.overrides, "target", &Override::key) > 1) {
      throw Error(ExitCode::bad_recipe, "target: is given twice; for several targets, write --target A --target B");
    }
    const std::string recipe = draft_recipe(data, keys.overrides);
    if (file) {
      write_file(*file, recipe);
    } else {
      print_output(recipe);
    }
    return ExitCode::ok;
  }

 private:
  std::vector<std::string> targets_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> init_command() { return std::make_unique<Init>(); }

}  // namespace trainctl::cli
