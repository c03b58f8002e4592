#include <algorithm>

#include "base/log.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "sweep/run_table.h"

namespace trainctl::cli {
namespace {

class Runs final : public Command {
 public:
  About about() const override {
    return {.name = "runs",
            .usage = "DIR",
            .summary = "List the runs in a folder, best first: their status, the keys that differ, and their metrics."};
  }

  void declare(Options& options) override {
    options.option("--sort", sort_, "The column to sort by, or an ending of it, such as Accuracy or lr.");
    options.flag("-r,--reverse", reverse_, "Largest first; without --sort, worst first.");
    options.option("--format", format_, "table, csv or json.");
  }

  ExitCode run(const Invocation& invocation) override {
    const fs::path folder = expand_home(sole_argument(invocation, *this));
    Table table = tabulate(find_runs(folder));
    if (table.rows.empty()) log::info(folder, ": holds no runs");
    if (!table.rows.empty() && !sort_.empty()) {
      table.sort_by(read_option("--sort", [&] { return find_column(table, sort_); }), reverse_);
    } else if (reverse_) {
      std::ranges::reverse(table.rows);
    }
    print_output(render_table(table, format_));
    return ExitCode::ok;
  }

 private:
  std::string sort_;
  std::string format_ = "table";
  bool reverse_ = false;
};

}  // namespace

std::unique_ptr<Command> runs_command() { return std::make_unique<Runs>(); }

}  // namespace trainctl::cli
