#include <algorithm>
#include <map>
#include <optional>

#include "base/stopwatch.h"
#include "base/text.h"
#include "io/files/digest.h"
#include "loggers/event_file.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/metrics_reader.h"

namespace trainctl {
namespace {

struct TensorBoardLogger final : MirrorHparams {
  static constexpr std::string_view key = "tensorboard";
  static constexpr std::string_view summary = "Writes the metrics and the recipe as TensorBoard's event files.";

  NameTemplate log_dir{"{run_name}/tensorboard"};

  void describe(Fields& f) override {
    f("log_dir", log_dir, "Their folder.");
    MirrorHparams::describe(f);
  }
  void resolve(Checker& check) override { check_file_name(check, "log_dir", log_dir); }
  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

class EventWriter final : public Logger {
 public:
  EventWriter(const TensorBoardLogger& settings, const RunInfo& run)
      : settings_(settings),
        run_(run),
        folder_(run.place_of(settings.log_dir)),
        mark_(".trainctl-" + xxh3(run.name).substr(0, 8)) {
    if (run.has_folder && !own_files().empty() && !run.may_replace(folder_)) {
      throw BadKey("log_dir", folder_, " has the events of another run called ", run.name,
                   "; remove them, or name another folder");
    }
  }

  void begin(const LogStart& start) override {
    make_folder(folder_);
    run_.claim(folder_);
    // TensorBoard reads files in the order of their names, and does not come back to one.
    const std::string name = cat("events.out.tfevents.", fixed(static_cast<double>(unix_microseconds()) / 1e6, 6),
                                 start.is_training ? mark_ : ".eval");
    const std::int64_t first = start.is_training ? forget_from(start.clock.batch) : start.clock.batch;
    file_.emplace(File::to_append(folder_ / name));
    events_ = tensorboard::file_header();
    if (start.is_training) {
      events_ += tensorboard::restart(first) + tensorboard::plain_text(first, "recipe", start.recipe);
    }

    MetricsReader history(start.history);
    for (LoggedRecord record; history.next(record);) {
      if (record.batch >= first) add(record.batch, record.values);
    }
    flush();
  }

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    add(clock.batch, metrics);
    if (level != LogLevel::batch) flush();
  }

  void flush() override {
    if (file_) file_->write(std::exchange(events_, {}));
    since_flush_.restart();
  }

 private:
  std::vector<fs::path> own_files() const {
    std::vector<fs::path> files;
    std::error_code absent;
    std::ranges::copy_if(fs::directory_iterator(folder_, absent), std::back_inserter(files),
                         [&](const fs::path& file) { return file.extension() == mark_; });
    return files;
  }

  /// Cuts the run's files at this step, or at their last one if that is earlier, since it may be incomplete. Returns
  /// where.
  std::int64_t forget_from(std::int64_t step) const {
    const std::vector<fs::path> files = own_files();
    std::int64_t last = 0;
    for (const fs::path& file : files) last = std::max(last, tensorboard::last_step(file));
    for (const fs::path& file : files) tensorboard::cut_at(file, std::min(step, last));
    return std::min(step, last);
  }

  void add(std::int64_t step, const Metrics& record) {
    if (!settings_.keeps(step, record)) return;
    for (const auto& [name, value] : record) {
      // A step that ends an epoch can be evaluated twice.
      if (std::exchange(steps_done_[name], step + 1) <= step) events_ += tensorboard::scalar(step, name, value);
    }
    if (since_flush_.seconds() > 1) flush();
  }

  const TensorBoardLogger& settings_;
  RunInfo run_;
  fs::path folder_;
  std::string mark_;  ///< Tells this run's files from those of others in the folder.
  std::optional<File> file_;
  std::string events_;
  std::map<std::string, std::int64_t> steps_done_;
  Stopwatch since_flush_;
};

std::shared_ptr<Logger> TensorBoardLogger::build(const RunInfo& run) const {
  return std::make_shared<EventWriter>(*this, run);
}

}  // namespace

Kind tensorboard_logger_kind() { return kind<TensorBoardLogger>(); }

}  // namespace trainctl
