#include "io/files/pipe_portions.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "base/signals.h"
#include "base/stopwatch.h"

namespace trainctl {
namespace {

constexpr std::size_t largest_portion = 1U << 25U;
constexpr int milliseconds_between_looks_at_signals = 100;

/// Gzip, zip, Parquet and UTF-16 all have one among their first bytes.
bool has_control_character(std::string_view start) {
  return std::ranges::any_of(start.substr(0, 64),
                             [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; });
}

Error unreadable_pipe(const fs::path& pipe) {
  return Error(ExitCode::bad_data, pipe, ": cannot read: ", std::generic_category().message(errno), "; check the path");
}

}  // namespace

PipePortions::PipePortions(const fs::path& pipe, Records records)
    : pipe_(pipe),
      records_(records),
      // Opening /dev/stdin again fails for a socket, which some launchers give in place of a pipe.
      descriptor_(pipe == "/dev/stdin" ? ::dup(STDIN_FILENO)
                                       : ::open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) throw unreadable_pipe(pipe_);
}

PipePortions::~PipePortions() { ::close(descriptor_); }

std::int64_t count_lines(std::string_view text) {
  std::int64_t lines = 0;
  for (char previous = 0; const char byte : text) {
    if (byte == '\r' || (byte == '\n' && previous != '\r')) ++lines;
    previous = byte;
  }
  return lines;
}

std::string_view PipePortions::first_line() {
  while (!has_ended_ && whole_ == 0 && records_ != Records::none) receive(milliseconds_between_looks_at_signals);
  return records_ == Records::none ? "" : std::string_view(received_).substr(0, received_.find('\n'));
}

void PipePortions::expect_rows() {
  if (records_ == Records::none) return;
  records_ = Records::rows;
  scanned_ = 0;
  whole_ = 0;
  start_ = 0;
  find_end_of_records();
}

bool PipePortions::has_next() {
  while (!has_ended_ && received_.empty()) receive(milliseconds_between_looks_at_signals);
  return !received_.empty();
}

PipePortions::Portion PipePortions::write_next(ByteSink& sink) {
  // A fast writer's lines are gathered, since the model takes many at once in little more time than one.
  constexpr int longest_gap_in_milliseconds = 2;
  constexpr double longest_gathering = 0.1;
  const auto has_record = [&] {
    const std::string_view whole(received_.data(), whole_);
    const bool is_start_of_table = is_first_portion_ && records_ == Records::rows;
    return records_ != Records::none && !(is_start_of_table ? trim(whole) : whole).empty();
  };
  while (!has_ended_ && !has_record()) {
    if (records_ == Records::none) sink.write(std::exchange(received_, {}));
    receive(milliseconds_between_looks_at_signals);
  }
  const Stopwatch gathering;
  while (received_.size() < largest_portion && gathering.seconds() < longest_gathering) {
    if (!receive(longest_gap_in_milliseconds)) break;
  }

  const std::size_t length = has_ended_ ? received_.size() : whole_;
  const std::string_view text(received_.data(), length);
  Portion portion{count_lines(text), std::string(text.substr(0, start_)), start_ == length};
  sink.write(text);
  received_.erase(0, length);
  scanned_ = received_.size();
  whole_ = 0;
  start_ = 0;
  is_first_portion_ = false;
  return portion;
}

bool PipePortions::receive(int milliseconds) {
  throw_if_stop_requested();
  pollfd wanted{.fd = descriptor_, .events = POLLIN};
  if (has_ended_ || ::poll(&wanted, 1, milliseconds) <= 0) return false;
  std::array<char, 1U << 16U> block{};
  const ssize_t count = ::read(descriptor_, block.data(), block.size());
  if (count < 0 && errno != EINTR && errno != EAGAIN) throw unreadable_pipe(pipe_);
  has_ended_ = count == 0;
  if (count <= 0) return false;
  received_.append(block.data(), static_cast<std::size_t>(count));
  find_end_of_records();
  return true;
}

void PipePortions::find_end_of_records() {
  if (is_first_portion_ && has_control_character(received_)) records_ = Records::none;
  for (; scanned_ < received_.size() && records_ != Records::none; ++scanned_) {
    if (!ends_record(received_[scanned_])) continue;
    whole_ = scanned_ + 1;
    if (start_ < start_size) start_ = whole_;
  }
  // The reader of the whole rest then tells what is wrong with so long a record.
  if (received_.size() - whole_ > largest_portion) records_ = Records::none;
}

bool PipePortions::ends_record(char byte) {
  if (records_ == Records::lines) return byte == '\n';
  if (first_sign_ == 0 && byte > ' ' && byte < '\x7f') first_sign_ = byte;
  if (first_sign_ == '{' || first_sign_ == '[') {
    if (byte == '"' && !is_escaped_) is_quoted_ = !is_quoted_;
    is_escaped_ = is_quoted_ && byte == '\\' && !is_escaped_;
    if (!is_quoted_ && (byte == '{' || byte == '[')) ++open_braces_;
    if (!is_quoted_ && (byte == '}' || byte == ']')) --open_braces_;
    return byte == '\n' && open_braces_ <= 0;
  }
  // Only a quote at the start of a cell opens one. After a closing quote, it is the second of a doubled pair.
  const bool may_open = std::ispunct(static_cast<unsigned char>(previous_)) != 0 || previous_ <= ' ';
  if (byte == '"' && (is_quoted_ || may_open)) is_quoted_ = !is_quoted_;
  previous_ = byte;
  return byte == '\n' && !is_quoted_;
}

}  // namespace trainctl
