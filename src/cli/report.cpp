#include "base/log.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "report/page.h"

namespace trainctl::cli {
namespace {

class Report final : public Command {
 public:
  About about() const override {
    return {.name = "report",
            .usage = "DIR [-o FILE]",
            .summary = "Write one HTML page on a run or a sweep: curves, a table and confusion matrices."};
  }

  void declare(Options& options) override {
    options.option("-o,--output", output_, "The page. Default: report.html in DIR.");
  }

  ExitCode run(const Invocation& invocation) override {
    const fs::path folder = expand_home(sole_argument(invocation, *this));
    const std::optional<fs::path> named = output_file(output_);
    if (!named && !output_.empty()) {
      print_output(report_page(folder));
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
    write_file(file, report_page(folder));
    log::info("wrote ", file);
    return ExitCode::ok;
  }

 private:
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace trainctl::cli
