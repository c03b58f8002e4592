#include "sweep/sweep.h"

#include <algorithm>

#include "base/signals.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "distributed/launch/placement.h"

namespace trainctl::cli {
namespace {

class SweepCommand final : public Command {
 public:
  About about() const override {
    return {.name = "sweep",
            .usage = "RECIPE... [OVERRIDE...] --grid KEY=A,B,C ...",
            .summary = "Run many variations of a recipe, and rank them. Running it again continues it.",
            .takes_overrides = true};
  }

  void declare(Options& options) override {
    options.repeated("--grid", space_.grids, "KEY=A,B,C: try each value.");
    options.repeated("--recipes", space_.recipe_lists, "A.yaml,B.yaml: try each, laid over the recipe.");
    options.repeated("--random", space_.randoms, "'KEY=loguniform(LOW,HIGH)', or uniform, int, or choice(A,B,C).");
    options.option("--samples", samples_, "How many random draws to try.");
    options.option("--sweep-seed", seed_, "Decides the draws, and is the seed of a recipe that has none. Default: 0.");
    options.option("--halving", halving_, "Successive halving: after each round, continue one run in this many.");
    options.option("--folds", folds_, "Cross-validate each point on this many folds, and rank by their mean.");
    options.option("--metric", settings_.metric,
                   "What to rank by. Default: the recipe's own metric, or else loss/train.");
    options.option("--mode", mode_, "Whether min or max is best. Default: min for losses and errors, otherwise max.");
    options.option("-j,--jobs", jobs_, "Runs at a time. They share the cores, and each gets its own GPUs.");
    options.option("-n,--nproc", nproc_, "Ranks in each run.");
    options.option("--devices", devices_,
                   "The GPUs to run on: 0,1. Default: all. Without -j, all that it names are kept busy.");
    options.option("--format", format_, "table, csv or json.");
    options.flag("--print-commands", print_commands_, "Print one command a line, and run nothing.");
  }

  ExitCode run(const Invocation& invocation) override {
    read_options();
    std::vector<std::string> shared = invocation.arguments;
    std::erase(shared, "--resume");  // A sweep always resumes.
    const std::vector<Variation> variations = space_.variations();
    if (!halving_.empty()) settings_.pauses = halving_pauses(std::ssize(variations), settings_.halving);
    const std::int64_t folds = folds_.empty() ? 0 : count_option("--folds", folds_, 2, most_folds);
    settings_.has_folds = folds > 0;
    std::vector<Point> points = plan_points({shared, space_.seed, settings_.pauses, folds}, variations);
    if (!nproc_.empty()) {
      for (Point& point : points) point.arguments.insert(point.arguments.end(), {"-n", nproc_});
    }
    if (print_commands_) {
      for (const Point& point : points) print_output(command_line(invocation.words[0], point));
      return ExitCode::ok;
    }
    catch_stop_signals();
    const SweepOutcome outcome = run_sweep(std::move(points), settings_);
    print_output(render_table(outcome.table, format_));
    return outcome.code;
  }

 private:
  void read_options() {
    if (space_.grids.empty() && space_.recipe_lists.empty() && space_.randoms.empty() && folds_.empty()) {
      throw Error(ExitCode::bad_recipe, "sweep: nothing varies; add --grid, --random, --recipes or --folds");
    }
    if (!folds_.empty() && !halving_.empty()) {
      throw Error(ExitCode::bad_recipe,
                  "--folds: ranks runs that go to their end, and --halving cuts them short; drop one");
    }
    if (space_.randoms.empty() != samples_.empty()) {
      throw Error(ExitCode::bad_recipe, "--random and --samples go together; give both");
    }
    if (print_commands_ && !halving_.empty()) {
      throw Error(ExitCode::bad_recipe,
                  "--print-commands: with --halving, commands depend on results; drop one of the two");
    }
    if (!samples_.empty()) space_.samples = count_option("--samples", samples_, 1);
    if (!halving_.empty()) settings_.halving = count_option("--halving", halving_, 2);
    space_.seed = count_option("--sweep-seed", seed_, 0);
    settings_.sharing = read_sharing();
    if (!mode_.empty() && mode_ != "min" && mode_ != "max") {
      throw Error(ExitCode::bad_recipe, "--mode: ", mode_, " is not an option; choose from min, max");
    }
    if (!mode_.empty()) settings_.direction = mode_ == "min" ? Direction::min : Direction::max;
    render_table({}, format_);  // A misspelt format should not surface only after the last run.
  }

  Sharing read_sharing() const {
    if (print_commands_ && !devices_.empty()) {
      throw Error(ExitCode::bad_recipe,
                  "--print-commands: whoever runs the commands chooses their GPUs; remove --devices");
    }
    Sharing sharing{.devices = if_given(devices_)};
    // `fit` takes its number of ranks from this variable too.
    sharing.ranks_per_run = nproc_.empty() ? std::max(dist::count_variable("LOCAL_WORLD_SIZE").value_or(1), 1)
                                           : count_option("-n", nproc_, 1, most_ranks);
    const std::int64_t filling_devices = std::ssize(split(devices_, ",")) / sharing.ranks_per_run;
    sharing.at_once = jobs_.empty() ? std::max<std::int64_t>(filling_devices, 1) : count_option("-j", jobs_, 1);
    return sharing;
  }

  static std::string command_line(const std::string& program, const Point& point) {
    std::string line = shell_word(program) + " fit";
    for (const std::string& word : point.arguments) line += ' ' + shell_word(word);
    if (line.find('\n') != std::string::npos) {
      throw Error(ExitCode::bad_recipe, "--print-commands: an argument holds a line break; remove it");
    }
    return line + '\n';
  }

  static constexpr std::int64_t most_folds = 1000;
  static constexpr std::int64_t most_ranks = 1024;

  SearchSpace space_;
  SweepSettings settings_;
  std::string samples_;
  std::string seed_ = "0";
  std::string halving_;
  std::string folds_;
  std::string mode_;
  std::string jobs_;
  std::string nproc_;
  std::string devices_;
  std::string format_ = "table";
  bool print_commands_ = false;
};

}  // namespace

std::unique_ptr<Command> sweep_command() { return std::make_unique<SweepCommand>(); }

}  // namespace trainctl::cli
