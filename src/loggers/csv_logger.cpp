#include <cmath>
#include <map>
#include <optional>

#include "base/files.h"
#include "base/stopwatch.h"
#include "base/table.h"
#include "base/text.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/metrics_reader.h"

namespace trainctl {
namespace {

struct CsvLogger final : MirrorHparams {
  static constexpr std::string_view key = "csv";
  static constexpr std::string_view summary = "Writes a table with a row for each record and a column for each metric.";

  NameTemplate filename{"{run_name}/metrics.csv"};

  void describe(Fields& f) override {
    f("filename", filename, "The file.");
    MirrorHparams::describe(f);
  }
  void resolve(Checker& check) override {
    check_file_name(check, "filename", filename);
    if (!lower(filename.str()).ends_with(".csv")) {
      check.fail("filename", "must end with .csv, so that it replaces no other file of the run");
    }
  }
  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

class CsvWriter final : public Logger {
 public:
  CsvWriter(const CsvLogger& settings, const RunInfo& run)
      : settings_(settings), run_(run), path_(run.place_of(settings.filename)) {}

  void begin(const LogStart& start) override {
    run_.claim(path_);
    write_file(path_, header_ + '\n');
    file_.emplace(File::to_append(path_));
    MetricsReader history(start.history);
    for (LoggedRecord record; history.next(record);) add(record.epoch, record.batch, record.values);
    flush();
  }

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    add(clock.epoch, clock.batch, metrics);
    if (level != LogLevel::batch) flush();
  }

  void flush() override {
    if (file_) file_->write(std::exchange(rows_, {}));
    since_flush_.restart();
  }

 private:
  void add(std::int64_t epoch, std::int64_t batch, const Metrics& record) {
    if (!settings_.keeps(batch, record)) return;
    const std::size_t known = columns_.size();
    const std::size_t old_header = header_.size();
    for (const auto& [name, value] : record) {
      if (columns_.try_emplace(name, columns_.size()).second) header_ += ',' + csv_field(name);
    }
    if (columns_.size() > known) widen(old_header, columns_.size() - known);

    std::vector<std::string> cells(columns_.size());
    for (const auto& [name, value] : record) cells[columns_.at(name)] = std::isfinite(value) ? shortest(value) : "NaN";
    rows_ += cat(epoch, ',', batch, ',', join(cells, ","), '\n');
    if (since_flush_.seconds() > 1) flush();
  }

  /// Writes the file again with more columns. That happens a few times a run: at the first step, epoch and evaluation.
  void widen(std::size_t old_header, std::size_t more) {
    flush();
    File old = File::to_read(path_, ExitCode::environment);
    old.take(old_header + 1);
    AtomicFile wider(path_);
    wider.write(header_ + '\n');
    const std::string ending = std::string(more, ',') + '\n';
    for (std::string rows; !(rows = old.take(1U << 20U)).empty();) wider.write(replace_all(rows, "\n", ending));
    wider.commit();
    file_.emplace(File::to_append(path_));
  }

  const CsvLogger& settings_;
  RunInfo run_;
  fs::path path_;
  std::optional<File> file_;
  std::map<std::string, std::size_t> columns_;
  std::string header_ = "epoch,batch";
  std::string rows_;
  Stopwatch since_flush_;
};

std::shared_ptr<Logger> CsvLogger::build(const RunInfo& run) const {
  const fs::path path = run.place_of(filename);
  if (path_exists(path) && !run.may_replace(path)) {
    throw BadKey("filename", path, " exists already; remove it, or name another file");
  }
  return std::make_shared<CsvWriter>(*this, run);
}

}  // namespace

Kind csv_logger_kind() { return kind<CsvLogger>(); }

}  // namespace trainctl
