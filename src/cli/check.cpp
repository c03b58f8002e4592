#include "cli/output.h"
#include "cli/recipe_options.h"

namespace trainctl::cli {
namespace {

class Check final : public Command {
 public:
  About about() const override {
    return {.name = "check",
            .usage = "RECIPE... [OVERRIDE...]",
            .summary = "Validate a recipe, touching no data, and print it resolved.",
            .takes_overrides = true};
  }

  void declare(Options& options) override {
    recipe_.declare(options);
    options.flag("--origins", origins_, "Say where each value came from.");
  }

  ExitCode run(const Invocation& invocation) override {
    print_output(Recipe(recipe_.sources(invocation.arguments)).to_yaml(origins_));
    return ExitCode::ok;
  }

 private:
  RecipeOptions recipe_;
  bool origins_ = false;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace trainctl::cli
