#include "base/printable.h"
#include "base/signals.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "inference/evaluate_checkpoint.h"

namespace trainctl::cli {
namespace {

class Eval final : public Command {
 public:
  About about() const override {
    return {.name = "eval",
            .usage = "CHECKPOINT [DATA] [OVERRIDE...]",
            .summary = "Score a checkpoint on DATA, or on its run's evaluation data.",
            .takes_overrides = true,
            .prints_result = true};
  }

  void declare(Options& options) override {
    options.option("-o,--output", output_, "Also write the result to this file.");
    options.flag("--importance", with_importance_,
                 "For a table: how much worse the scores get when each column is shuffled.");
  }

  ExitCode run(const Invocation& invocation) override {
    const fs::path checkpoint = expand_home(first_argument(invocation, *this, "the checkpoint"));
    std::optional<AtomicFile> output;
    if (const auto file = output_file(output_, {checkpoint})) {
      require_replaceable(*file, "result of eval", [](std::string_view start) {
        const bool is_of_a_run = start.find("\"run_dir\": \"") != std::string_view::npos;
        return start.starts_with("{\"status\": ") && !is_of_a_run;
      });
      output.emplace(*file);
    }
    catch_stop_signals();
    const Result result = evaluate_checkpoint(
        checkpoint, parse_arguments(std::span(invocation.arguments).subspan(1), process_environment()),
        with_importance_);
    if (output) {
      output->write(result.to_json() + '\n');
      output->commit();
    }
    if (output || result.code != ExitCode::ok) return report(result);
    // No file holds this result, so it is a failure if it cannot be printed.
    print_output(printable(result.to_json()) + '\n');
    return ExitCode::ok;
  }

 private:
  std::string output_;
  bool with_importance_ = false;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace trainctl::cli
