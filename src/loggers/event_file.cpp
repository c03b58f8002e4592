#include "loggers/event_file.h"

#include <crc32c/crc32c.h>

#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "base/mapped_file.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "loggers/protobuf.h"

namespace trainctl::tensorboard {
namespace {

using protobuf::field;
using protobuf::little_endian;

// A record is the length, its checksum, the message, and that one's checksum.
constexpr std::size_t length_size = 8;
constexpr std::size_t checksum_size = 4;
constexpr std::size_t head_size = length_size + checksum_size;
/// Every event here starts with its time, and then the key of its step.
constexpr std::size_t step_offset = 10;

std::string checksum(std::string_view bytes) {
  return little_endian<std::uint32_t>(std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xa282ead8U);
}

std::string record(std::int64_t step, std::string_view contents) {
  constexpr unsigned wall_time = 1;
  constexpr unsigned step_number = 2;
  const double now = static_cast<double>(unix_microseconds()) / 1e6;
  const std::string event = cat(field(wall_time, now), field(step_number, step), contents);
  const std::string length = little_endian<std::uint64_t>(event.size());
  return cat(length, checksum(length), event, checksum(event));
}

std::string summary(std::int64_t step, std::string_view tag, std::string_view contents) {
  constexpr unsigned event_summary = 5;
  constexpr unsigned summary_value = 1;
  constexpr unsigned value_tag = 1;
  return record(step, field(event_summary, field(summary_value, cat(field(value_tag, tag), contents))));
}

struct Survey {
  std::size_t length = 0;
  std::int64_t last_step = -1;
};

/// Of the whole records before the first from step `end` on. The header does not count as a step.
Survey survey(const fs::path& path, std::int64_t end) {
  Survey found;
  const MappedFile file(path);
  for (std::string_view rest = file.bytes(); rest.size() >= head_size + checksum_size;) {
    std::uint64_t size = 0;
    std::memcpy(&size, rest.data(), length_size);
    if (size <= step_offset || size > rest.size() - head_size - checksum_size) break;
    const std::string_view event = rest.substr(head_size, size);
    if (rest.substr(head_size + size, checksum_size) != checksum(event)) break;
    std::uint64_t step = 0;
    for (unsigned shift = 0; const unsigned char byte : event.substr(step_offset, 9)) {
      step |= std::uint64_t{byte & 0x7fU} << std::exchange(shift, shift + 7);
      if (byte < 0x80) break;
    }
    if (std::cmp_greater_equal(step, end)) break;
    if (found.length > 0) found.last_step = static_cast<std::int64_t>(step);
    found.length += head_size + size + checksum_size;
    rest = file.bytes().substr(found.length);
  }
  return found;
}

}  // namespace

std::string file_header() {
  constexpr unsigned file_version = 3;
  return record(0, field(file_version, "brain.Event:2"));
}

std::string scalar(std::int64_t step, std::string_view tag, double value) {
  constexpr unsigned simple_value = 2;
  return summary(step, tag, field(simple_value, static_cast<float>(value)));
}

std::string plain_text(std::int64_t step, std::string_view tag, std::string_view text) {
  constexpr unsigned value_tensor = 8;
  constexpr unsigned tensor_type = 1;
  constexpr unsigned tensor_strings = 8;
  constexpr std::int64_t string_type = 7;
  constexpr unsigned value_metadata = 9;
  constexpr unsigned plugin_data = 1;
  constexpr unsigned plugin_name = 1;
  const std::string code_block = "    " + replace_all(text, "\n", "\n    ");
  return summary(step, tag,
                 field(value_tensor, field(tensor_type, string_type) + field(tensor_strings, code_block)) +
                     field(value_metadata, field(plugin_data, field(plugin_name, "text"))));
}

std::string restart(std::int64_t step) {
  constexpr unsigned session_log = 7;
  constexpr unsigned status = 1;
  constexpr std::int64_t start = 1;
  return record(step, field(session_log, field(status, start)));
}

std::int64_t last_step(const fs::path& file) {
  return survey(file, std::numeric_limits<std::int64_t>::max()).last_step;
}

void cut_at(const fs::path& file, std::int64_t step) {
  const Survey kept = survey(file, step);
  if (kept.last_step < 0) {
    fs::remove(file);
  } else if (kept.length < fs::file_size(file)) {
    fs::resize_file(file, kept.length);
  }
}

}  // namespace trainctl::tensorboard
