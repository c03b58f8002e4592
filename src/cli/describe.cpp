#include <algorithm>
#include <array>

#include "cli/command.h"
#include "cli/man_page.h"
#include "cli/output.h"
#include "cli/values.h"
#include "config/json_schema.h"
#include "config/manual.h"
#include "recipe/recipe.h"

namespace trainctl::cli {
namespace {

class Describe final : public Command {
 public:
  About about() const override {
    return {.name = "describe",
            .usage = "[KEY]",
            .summary = "Explain a key or a choice, such as optimizer, adamw or optimizer.lr."};
  }

  void declare(Options& options) override {
    options.flag("--schema", schema_, "Print a JSON Schema for recipes, for completion in editors.");
    options.flag("--markdown", markdown_, "Print the reference page of all keys.");
    options.flag("--man", man_, "Print the man page.");
  }

  ExitCode run(const Invocation& invocation) override {
    const bool has_key = !join(invocation.arguments, "").empty();
    if (std::ranges::count(std::array{has_key, schema_, markdown_, man_}, true) > 1) {
      throw Error(ExitCode::bad_recipe, "describe: takes a key, --schema, --markdown or --man; give only one");
    }
    if (man_) {
      print_output(man_page());
    } else if (schema_ || markdown_) {
      print_output(schema_ ? json_schema(recipe_kind) : reference_page(recipe_kind));
    } else {
      print_output(describe_key(has_key ? sole_argument(invocation, *this) : "", recipe_kind));
    }
    return ExitCode::ok;
  }

 private:
  bool schema_ = false;
  bool markdown_ = false;
  bool man_ = false;
};

}  // namespace

std::unique_ptr<Command> describe_command() { return std::make_unique<Describe>(); }

}  // namespace trainctl::cli
