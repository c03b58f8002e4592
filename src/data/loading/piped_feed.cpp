#include "data/loading/piped_feed.h"

#include <charconv>

#include "base/log.h"
#include "io/files/pipe_portions.h"

namespace trainctl {
namespace {

/// Each portion is read as a file of its own. A table's portion stands below the table's start, which has the header
/// and shows how numbers and dates are written.
class PipedFeed final : public Feed {
 public:
  PipedFeed(const fs::path& pipe, fs::path copy, PipePortions::Records records, const DatasetHparams& trained_on,
            const DataInfo& info, FeedSettings settings)
      : portions_(pipe, records),
        copy_(std::move(copy)),
        trained_on_(trained_on),
        info_(info),
        settings_(std::move(settings)) {
    if (const std::string_view line = portions_.first_line(); !line.empty() || info.kind == DataKind::table) {
      is_table_ = starts_table(line, info, settings_);
      if (info.kind == DataKind::text && !info.target.has_tokens()) settings_.has_columns = is_table_;
    }
    if (is_table_) portions_.expect_rows();
    open_portion();
    coco_ids = feed_->coco_ids;
    id_column_ = feed_->id_column();
  }

  std::string id_column() const override { return id_column_; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    try {
      DatasetPtr samples = feed_->next(ids);
      while (!samples && portions_.has_next()) {
        if (!is_table_ && !info_.target.has_tokens()) settings_.has_columns = false;
        log::set_level(log::Level::warning);  // The notes on how it is read have been given.
        open_portion();
        log::set_level(log::Level::info);
        samples = feed_->next(ids);
      }
      // JSON may leave the id out of some objects.
      if (samples && !id_column_.empty()) ids.resize(static_cast<std::size_t>(samples->size()));
      return samples;
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_data) throw;
      throw Error(error.code(), with_line_of_pipe(error.what()));
    }
  }

 private:
  void open_portion() {
    feed_.reset();
    fs::remove(copy_);
    File file = File::to_append(copy_);
    file.write(start_);
    settings_.answered_lines = count_lines(start_);
    lines_left_out_ = lines_read_ - settings_.answered_lines;
    const PipePortions::Portion portion = portions_.write_next(file);
    lines_read_ += portion.lines;
    if (is_table_ && start_has_all_) {
      start_ += portion.start;
      start_has_all_ = portion.is_all_in_start && start_.size() < PipePortions::start_size;
    }
    feed_ = open_feed(copy_, trained_on_, info_, settings_);
  }

  std::string with_line_of_pipe(std::string_view message) const {
    const std::string place = cat(copy_, ':');
    if (!message.starts_with(place)) return std::string(message);
    std::int64_t line = 0;
    const auto [rest, error] = std::from_chars(message.begin() + place.size(), message.end(), line);
    if (error != std::errc()) return std::string(message);
    return cat(place, line > settings_.answered_lines ? line + lines_left_out_ : line,
               std::string_view(rest, message.end()));
  }

  PipePortions portions_;
  fs::path copy_;
  const DatasetHparams& trained_on_;
  const DataInfo& info_;
  FeedSettings settings_;
  std::unique_ptr<Feed> feed_;
  std::string id_column_;
  bool is_table_ = false;
  std::string start_;
  bool start_has_all_ = true;
  std::int64_t lines_read_ = 0;
  std::int64_t lines_left_out_ = 0;  ///< Of the pipe's, between the start and this portion.
};

}  // namespace

std::unique_ptr<Feed> open_piped_feed(const fs::path& pipe, const fs::path& copy, bool streams,
                                      const DatasetHparams& trained_on, const DataInfo& info,
                                      const FeedSettings& settings) {
  using Records = PipePortions::Records;
  const bool has_lines = info.kind == DataKind::text || info.kind == DataKind::table;
  const Records records = streams && has_lines ? Records::lines : Records::none;
  return std::make_unique<PipedFeed>(pipe, copy, records, trained_on, info, settings);
}

}  // namespace trainctl
