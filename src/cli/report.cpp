#include <chrono>
#include <thread>

#include "base/log.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "report/page.h"
#include "sweep/run_table.h"

namespace trainctl::cli {
namespace {

/// False if a signal to stop comes first.
bool sleep_unless_stopped(double seconds) {
  for (const Stopwatch slept; slept.seconds() < seconds && stop_signal().empty();) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return stop_signal().empty();
}

/// It cannot tell a sweep's end from the pause between two of its runs, so only a signal ends it.
void keep_current(const fs::path& file, const fs::path& folder) {
  constexpr double least_pause = 2;
  constexpr double rest_for_each_second_of_work = 20;  // The runs need the cores.
  catch_stop_signals();
  log::info("keeping ", file, " current with the runs in ", folder, "; Ctrl-C stops");
  const auto has_runs = [&] { return path_exists(folder) && !find_runs(folder).empty(); };
  std::string written;
  for (double pause = 0; sleep_unless_stopped(pause);) {
    const Stopwatch working;
    if (std::string page = has_runs() ? report_page(folder, {.reloads = true}) : written; page != written) {
      written = std::move(page);
      write_file(file, written);
      log::set_level(log::Level::error);  // The same warnings would come again each time.
    }
    pause = std::max(least_pause, rest_for_each_second_of_work * working.seconds());
  }
  if (has_runs()) write_file(file, report_page(folder));
}

class Report final : public Command {
 public:
  About about() const override {
    return {.name = "report",
            .usage = "DIR [-o FILE] [--samples] [--watch]",
            .summary = "Write one HTML page on a run or a sweep: curves, scores and mistakes."};
  }

  void declare(Options& options) override {
    options.option("-o,--output", output_, "The page. Default: report.html in DIR.");
    options.flag("--samples", has_samples_,
                 "Add the best run's worst samples, or its answers. The page then holds data.");
    options.flag("--watch", watches_, "Keep the page current until Ctrl-C.");
  }

  ExitCode run(const Invocation& invocation) override {
    const fs::path folder = expand_home(sole_argument(invocation, *this));
    if (watches_ && has_samples_) {
      throw usage_error(*this, "--samples runs the model, which --watch would do without end");
    }
    const std::optional<fs::path> named = output_file(output_);
    if (!named && !output_.empty()) {
      if (watches_) throw usage_error(*this, "--watch needs a file to keep current");
      print_output(report_page(folder, {.has_samples = has_samples_}));
      return ExitCode::ok;
    }
    const fs::path file = named.value_or(folder / "report.html");
    const std::string ending = lower(file.extension().native());
    if (path_exists(file) && ending != ".html" && ending != ".htm") {
      throw Error(ExitCode::bad_recipe, "-o: ", file, " exists and is no page; name a file such as report.html");
    }
    require_replaceable(file, "report", [](std::string_view start) {
      return start.starts_with("<!doctype html>") && start.find("<title>trainctl</title>") != std::string_view::npos;
    });
    if (watches_) {
      keep_current(file, folder);
    } else {
      write_file(file, report_page(folder, {.has_samples = has_samples_}));
      log::info("wrote ", file, has_samples_ ? ", which holds samples of the data" : "");
    }
    return ExitCode::ok;
  }

 private:
  std::string output_;
  bool has_samples_ = false;
  bool watches_ = false;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace trainctl::cli
