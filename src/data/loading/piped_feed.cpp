#include "data/loading/piped_feed.h"

#include <charconv>
#include <cstring>

#include "io/files/pipe_portions.h"

namespace trainctl {
namespace {

/// Each portion is read as a file of its own, below the header that came first.
class PipedFeed final : public Feed {
 public:
  PipedFeed(const fs::path& pipe, fs::path copy, PipePortions::Records records, const DatasetHparams& trained_on,
            const DataInfo& info, FeedSettings settings)
      : portions_(pipe, records),
        copy_(std::move(copy)),
        trained_on_(trained_on),
        info_(info),
        settings_(std::move(settings)) {
    settings_.finds_first_row = records == PipePortions::Records::rows;
    open_portion();
    coco_ids = feed_->coco_ids;
    id_column_ = feed_->id_column();
  }

  std::string id_column() const override { return id_column_; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    try {
      DatasetPtr samples = feed_->next(ids);
      while (!samples && portions_.has_next()) {
        keep_header();
        open_portion();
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
    file.write(header_);
    lines_left_out_ = lines_read_ - std::ranges::count(header_, '\n');
    lines_read_ += portions_.write_next(file);
    feed_ = open_feed(copy_, trained_on_, info_, settings_);
  }

  /// Until a row has come, all the lines so far are the header.
  void keep_header() {
    if (!settings_.finds_first_row) return;
    header_ = read_file(copy_);
    if (!feed_->first_row_line) return;
    std::size_t length = 0;
    for (std::int64_t line = 1; line < *feed_->first_row_line; ++line) length = header_.find('\n', length) + 1;
    const bool is_json = trim(std::string_view(header_).substr(length, 64)).find('{') <= std::strlen("\uFEFF");
    header_.resize(length);
    if (trim(header_).empty() && !is_json) settings_.has_header = false;
    settings_.finds_first_row = false;
  }

  std::string with_line_of_pipe(std::string_view message) const {
    const std::string place = cat(copy_, ':');
    if (!message.starts_with(place)) return std::string(message);
    std::int64_t line = 0;
    const auto [rest, error] = std::from_chars(message.begin() + place.size(), message.end(), line);
    if (error != std::errc()) return std::string(message);
    return cat(place, line + lines_left_out_, std::string_view(rest, message.end()));
  }

  PipePortions portions_;
  fs::path copy_;
  const DatasetHparams& trained_on_;
  const DataInfo& info_;
  FeedSettings settings_;
  std::unique_ptr<Feed> feed_;
  std::string id_column_;
  std::string header_;
  std::int64_t lines_read_ = 0;
  std::int64_t lines_left_out_ = 0;  ///< Of the pipe's, between the header and this portion.
};

}  // namespace

std::unique_ptr<Feed> open_piped_feed(const fs::path& pipe, const fs::path& copy, bool streams,
                                      const DatasetHparams& trained_on, const DataInfo& info,
                                      const FeedSettings& settings) {
  using Records = PipePortions::Records;
  Records records = Records::none;
  if (streams && info.kind == DataKind::text) records = Records::lines;
  if (streams && is_read_as_table(copy, info, settings)) records = Records::rows;
  return std::make_unique<PipedFeed>(pipe, copy, records, trained_on, info, settings);
}

}  // namespace trainctl
