#include "loggers/metrics_reader.h"

#include <simdjson.h>

#include <cmath>
#include <utility>

#include "base/text.h"

namespace trainctl {

struct MetricsReader::Parser : simdjson::dom::parser {};

MetricsReader::MetricsReader(const fs::path& path, OnBadLine on_bad_line)
    : file_(File::to_read(path, ExitCode::bad_data)),
      parser_(std::make_unique<Parser>()),
      on_bad_line_(std::move(on_bad_line)) {}

MetricsReader::~MetricsReader() = default;

bool MetricsReader::next(LoggedRecord& record) {
  constexpr std::size_t chunk = 1U << 16U;
  constexpr std::size_t longest_line = 1U << 24U;
  for (std::size_t searched = start_;;) {
    if (const std::size_t end = buffer_.find('\n', searched); end != std::string::npos) {
      const std::string_view line = trim(std::string_view(buffer_).substr(start_, end - start_));
      start_ = end + 1;
      searched = start_;
      const std::string_view fault = parse(line, record);
      if (!fault.empty() && (is_too_long_ || !line.empty())) on_bad_line_(line_, fault);
      ++line_;
      is_too_long_ = false;
      if (fault.empty()) return true;
      continue;
    }
    is_too_long_ |= buffer_.size() - start_ > longest_line;
    buffer_.erase(0, is_too_long_ ? buffer_.size() : start_);
    start_ = 0;
    searched = buffer_.size();
    buffer_ += file_.take(chunk);
    if (buffer_.size() > searched) continue;

    // An editor may have dropped the last newline. Half a record does not parse, and waits for its rest.
    if (!parse(buffer_, record).empty()) return false;
    buffer_.clear();
    return true;
  }
}

void MetricsReader::finish() const {
  if (is_too_long_ || !trim(buffer_).empty()) on_bad_line_(line_, "is the last, and is cut short or damaged");
}

std::string_view MetricsReader::parse(std::string_view line, LoggedRecord& record) {
  if (is_too_long_) return "is longer than 16 MiB";
  if (line.empty()) return "is empty";  // It may have no address, which simdjson cannot take.
  simdjson::dom::object members;
  if (const auto error = parser_->parse(line.data(), line.size()).get(members); error != simdjson::SUCCESS) {
    return error == simdjson::INCORRECT_TYPE ? "is not a JSON object" : "is not valid JSON";
  }
  record.values.clear();
  record.epoch = 0;
  record.batch = -1;
  for (const auto [name, member] : members) {
    double value = std::nan("");
    if (member.get(value) != simdjson::SUCCESS && !member.is_null()) continue;
    if (name != "epoch" && name != "batch") {
      record.values.emplace_back(name, value);
    } else if (value >= 0 && value < 1e18) {
      (name == "epoch" ? record.epoch : record.batch) = static_cast<std::int64_t>(value);
    }
  }
  return record.batch >= 0 ? "" : "has no count of steps under \"batch\"";
}

}  // namespace trainctl
