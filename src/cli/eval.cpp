#include "base/signals.h"
#include "cli/command.h"
#include "train/commands.h"

namespace trainctl::cli {
namespace {

class Eval final : public Command {
 public:
  About about() const override {
    return {"eval", "CHECKPOINT [OVERRIDE...]", "Evaluate a checkpoint under the recipe that it holds.", true, true};
  }

  void declare(Options& options) override {
    options.option("-o,--output", output_, "Also write the result to this file.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::span<const std::string> arguments = invocation.arguments;
    if (arguments.empty() || arguments[0].starts_with("--")) {
      throw Error(ExitCode::bad_recipe, "eval: the checkpoint must come first; write trainctl eval ", about().usage);
    }
    std::error_code absent;
    if (fs::equivalent(output_, arguments[0], absent)) {
      throw Error(ExitCode::bad_recipe, "-o: ", output_, " is the checkpoint; name another file");
    }
    std::optional<AtomicFile> output;
    if (!output_.empty()) output.emplace(output_);

    catch_stop_signals();
    const Result result =
        evaluate_checkpoint(expand_home(arguments[0]), parse_arguments(arguments.subspan(1), process_environment()));
    if (output) {
      output->write(result.to_json() + '\n');
      output->commit();
    }
    return report(result);
  }

 private:
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace trainctl::cli
