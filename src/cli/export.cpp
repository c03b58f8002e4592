#include "cli/command.h"
#include "train/commands.h"

namespace trainctl::cli {

namespace {

class Export final : public Command {
 public:
  About about() const override {
    return {"export", "CHECKPOINT -o DIR", "Write the weights for Python, with labels and preprocessing."};
  }

  void declare(Options& options) override {
    options.option("-o,--output", folder_, "The folder to write to.");
    options.flag("--overwrite", may_overwrite_, "Replace files of the same names.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string& checkpoint = sole_argument(invocation, *this);
    if (folder_.empty()) {
      throw Error(ExitCode::bad_recipe, "export: -o is missing; write trainctl export ", about().usage);
    }
    export_weights(expand_home(checkpoint), expand_home(folder_), may_overwrite_);
    return ExitCode::ok;
  }

 private:
  std::string folder_;
  bool may_overwrite_ = false;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace trainctl::cli
