#include <algorithm>
#include <mutex>
#include <optional>

#include "base/files.h"
#include "base/stopwatch.h"
#include "base/terminal.h"
#include "base/text.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/record_text.h"

namespace trainctl {
namespace {

struct FileLogger final : LoggerHparams {
  static constexpr std::string_view key = "file";
  static constexpr std::string_view summary = "Appends records and messages to a text file.";

  LogLevel level = LogLevel::epoch;
  NameTemplate filename{"{run_name}/logs-rank{rank}.txt"};
  std::optional<NameTemplate> artifact_name;
  bool capture_stdout = true;
  bool capture_stderr = true;
  std::int64_t buffer_size = 1;
  std::int64_t flush_interval = 100;
  std::int64_t log_interval = 1;

  void describe(Fields& f) override {
    f("log_level", level, "The most frequent records that are written.");
    f("filename", filename, "The file. Every rank writes one if this has {rank}, and otherwise only rank 0.");
    f("artifact_name", artifact_name, "Its name in an object store. Default: filename.");
    f("capture_stdout", capture_stdout, "Also write what trainctl prints on stdout.");
    f("capture_stderr", capture_stderr, "Also write trainctl's messages.");
    f("buffer_size", buffer_size,
      "Bytes that are gathered for one write. 1 writes every line at once, and -1 is 8,192.", {.min = -1, .max = 1e9});
    f("flush_interval", flush_interval, "Batches, or epochs at that log_level, between syncs to the disk.", {.min = 1});
    f("log_interval", log_interval, "Keep every nth record of log_level itself.", {.min = 1});
  }
  void resolve(Checker& check) override {
    check_file_name(check, "filename", filename);
    for (const char* ending : {".json", ".jsonl", ".yaml", ".csv"}) {
      if (lower(filename.str()).ends_with(ending)) {
        check.fail("filename", "is not a ", ending, " file, and could spoil one; end it with .txt");
      }
    }
    if (artifact_name) check_file_name(check, "artifact_name", *artifact_name);
  }
  bool is_for_every_rank() const override { return std::ranges::count(filename.placeholders(), "rank") > 0; }
  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

class TextLog final : public Logger {
 public:
  TextLog(const FileLogger& settings, const RunInfo& run)
      : settings_(settings),
        artifact_{.file = run.place_of(settings.filename),
                  .name = settings.artifact_name.value_or(settings.filename).fill(own_placeholders(run.name)),
                  .is_growing = true},
        listener_([this](Stream stream, std::string_view text) { capture(stream, text); }) {}

  void begin(const LogStart& start) override {
    make_folder(artifact_.file.parent_path());
    offer_ = start.offer;
    const std::scoped_lock lock(mutex_);
    file_.emplace(File::to_append(artifact_.file));
    waiting_ += algorithms_line(start) + '\n';
    write_if(true);
  }

  void log(LogLevel level, const Clock& clock, const Metrics& metrics) override {
    if (level > settings_.level) return;
    const bool is_counted = level == settings_.level && level != LogLevel::fit;
    const std::int64_t count = level == LogLevel::batch ? clock.batch : clock.epoch;
    if (!is_counted || count % settings_.log_interval == 0) {
      const std::scoped_lock lock(mutex_);
      waiting_ += record_as_line(level, clock, metrics) + '\n';
      write_if(is_full());
    }
    if (level != LogLevel::batch || count % settings_.flush_interval == 0) {
      write_out(is_counted && count % settings_.flush_interval == 0);
    }
  }

  void flush() override { write_out(false); }

  void end(const RunOutcome& outcome) override {
    capture(Stream::out, outcome.result);
    since_offered_.reset();
    write_out(true);
  }

 private:
  bool is_full() const { return std::ssize(waiting_) >= (settings_.buffer_size < 0 ? 8192 : settings_.buffer_size); }

  void write_if(bool is_due) {
    if (!is_due || !file_) return;
    file_->write(waiting_);
    waiting_.clear();
  }

  void capture(Stream stream, std::string_view text) {
    if (!(stream == Stream::out ? settings_.capture_stdout : settings_.capture_stderr)) return;
    const std::scoped_lock lock(mutex_);
    for (const std::string& line : split(text, "\n")) {
      waiting_ += cat(stream == Stream::out ? "[stdout]: " : "[stderr]: ", line, '\n');
    }
    try {
      write_if(is_full());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): any thread may print; the next record reports the failure
    }
  }

  void write_out(bool syncs) {
    if (const std::scoped_lock lock(mutex_); file_) {
      write_if(true);
      if (syncs) file_->sync();
    }
    // Each offer uploads the whole file.
    constexpr double least_pause = 30;
    if (!offer_ || (since_offered_ && since_offered_->seconds() < least_pause)) return;
    since_offered_.emplace();
    offer_(artifact_);
  }

  const FileLogger& settings_;
  Artifact artifact_;
  std::function<void(const Artifact&)> offer_;
  std::optional<Stopwatch> since_offered_;
  std::mutex mutex_;
  std::optional<File> file_;
  std::string waiting_;
  LineListener listener_;  // Last, so that it is the first to go.
};

std::shared_ptr<Logger> FileLogger::build(const RunInfo& run) const { return std::make_shared<TextLog>(*this, run); }

}  // namespace

Kind file_logger_kind() { return kind<FileLogger>(); }

}  // namespace trainctl
