#include "train/fit.h"

#include <algorithm>

#include "base/signals.h"
#include "cli/launch_options.h"
#include "cli/output.h"
#include "cli/recipe_options.h"
#include "cli/values.h"
#include "config/manual.h"
#include "train/dry_run.h"
#include "train/range_test.h"

namespace trainctl::cli {
namespace {

/// Takes Composer's `--flag [DEST]` out of `arguments`, and returns DEST.
std::optional<std::string> take_destination(std::vector<std::string>& arguments, std::string_view long_name,
                                            std::string_view short_name) {
  const auto flag = std::ranges::find_if(arguments, [&](const std::string& word) {
    return word == long_name || word == short_name || word.starts_with(cat(long_name, '='));
  });
  if (flag == arguments.end()) return std::nullopt;
  std::string destination = flag->size() > long_name.size() ? flag->substr(long_name.size() + 1) : "";
  const auto next = arguments.erase(flag);
  // A word that names an existing file is a recipe: a destination must be new.
  if (destination.empty() && next != arguments.end() && !next->starts_with('-') &&
      next->find('=') == std::string::npos && !path_exists(*next)) {
    destination = *next;
    arguments.erase(next);
  }
  return destination.empty() ? "stdout" : destination;
}

ExitCode deliver(const std::string& text, const std::string& destination) {
  if (destination == "stdout") {
    print_output(text);
  } else if (destination == "stderr") {
    print_line(Stream::err, trim(text));
  } else {
    require_new(expand_home(destination));
    write_file(expand_home(destination), text);
  }
  return ExitCode::ok;
}

Ranks ranks_named_by(const dist::LaunchOptions& launch) {
  const std::int64_t here = launch.flags.nproc.value_or(launch.devices ? std::ssize(split(*launch.devices, ",")) : 1);
  return {.in_all = std::max<std::int64_t>(launch.flags.world_size.value_or(1), here), .on_this_machine = here};
}

ExitCode find_lr(const Recipe& recipe, Ranks ranks) {
  if (ranks.in_all > 1) log::info("--find-lr runs in one process");
  const RangeTestResult result = range_test(recipe, ranks);
  print_output(result.to_json() + '\n');
  return result.is_interrupted ? ExitCode::interrupted : ExitCode::ok;
}

class Fit final : public Command {
 public:
  About about() const override {
    return {.name = "fit",
            .usage = "RECIPE... [OVERRIDE...] [--dump [FILE]] [--save_template [FILE]]",
            .summary = "Train. Later recipes are laid over earlier ones.",
            .takes_overrides = true,
            .prints_result = true};
  }

  void declare(Options& options) override {
    recipe_.declare(options);
    options.flag("--resume", resume_, "Start the run, continue it, or report that it has finished.");
    options.flag("--dry-run,--dry_run", dry_run_,
                 "Build everything, run one batch, print the memory and the layers, and write nothing.");
    options.flag("--find-lr,--find_lr", finds_lr_,
                 "Train about 100 steps at a rising rate, draw the loss, suggest a rate, and write nothing.");
    options.option("--pause-at", pause_at_, "Evaluate, save and exit with 75 at this point of the run: 2ep, 0.25dur.");
    options.flag("--profile", profiles_, "End with a table of where the time went, and trace a few steps.");
    launch_.declare(options);
    options.flag("-c,--concise", concise_, "Leave the comments out of --save_template.");
  }

  ExitCode run(const Invocation& invocation) override {
    if (finds_lr_) refuse_beside_find_lr();
    dist::LaunchOptions launch = launch_.read();
    std::vector<std::string> arguments = invocation.arguments;
    if (const auto destination = take_destination(arguments, "--save_template", "-s")) {
      return deliver(recipe_template(recipe_kind, !concise_), *destination);
    }
    if (concise_) throw Error(ExitCode::bad_recipe, "--concise: applies only to --save_template; remove it");
    const auto dump_to = take_destination(arguments, "--dump", "-d");

    RecipeSources sources = recipe_.sources(arguments);
    if (resume_) sources.overrides.push_back(Override::parse("autoresume=true"));
    const Recipe recipe(sources);
    if (dump_to) return deliver(recipe.to_yaml(), *dump_to);
    const FitOptions options{.pause_at = pause_time(), .profiles = profiles_, .command = invocation.words};
    log::set_level(recipe->console.message_level);
    if (dry_run_ && ranks_named_by(launch).in_all > 1) log::info("--dry-run runs in one process");
    if (dry_run_ && profiles_) {
      throw Error(ExitCode::bad_recipe, "--profile: --dry-run takes only one step; use max_duration=20ba in its place");
    }
    if (dry_run_) return report(dry_run(recipe, ranks_named_by(launch)));
    catch_stop_signals();
    if (finds_lr_) return find_lr(recipe, ranks_named_by(launch));
    launch.accelerator = recipe->device->accelerator();
    launch.takes_all_devices = false;
    launch.is_deterministic = recipe->deterministic_mode;
    launch.timeout = recipe->parallel.timeout;
    launch.collective_timeout = recipe->parallel.collective_timeout;
    launch.report = [](const Error& failure) { report(Result::of_failure(std::make_exception_ptr(failure))); };
    return dist::run(
        [&](const std::string& /*device*/) {
          try {
            return report(fit(recipe, options));
          } catch (...) {
            throw explain(std::current_exception());
          }
        },
        launch);
  }

 private:
  void refuse_beside_find_lr() const {
    const auto refuse_if = [](bool is_given, std::string_view flag, std::string_view cause) {
      if (is_given) throw Error(ExitCode::bad_recipe, flag, ": --find-lr ", cause, "; remove one of the two");
    };
    refuse_if(dry_run_, "--dry-run", "takes many steps, and writes nothing anyway");
    refuse_if(resume_, "--resume", "continues no run, and takes a checkpoint from load_path");
    refuse_if(!pause_at_.empty(), "--pause-at", "saves nothing to go on from");
    refuse_if(profiles_, "--profile", "has no folder for a trace");
  }

  std::optional<Time> pause_time() const {
    if (pause_at_.empty()) return std::nullopt;
    return read_option("--pause-at", [&] { return Time::parse(pause_at_); });
  }

  RecipeOptions recipe_;
  bool resume_ = false;
  bool dry_run_ = false;
  bool finds_lr_ = false;
  bool concise_ = false;
  bool profiles_ = false;
  std::string pause_at_;
  LaunchArguments launch_;
};

}  // namespace

std::unique_ptr<Command> fit_command() { return std::make_unique<Fit>(); }

}  // namespace trainctl::cli
