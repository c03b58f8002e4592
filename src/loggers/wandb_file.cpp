#include "loggers/wandb_file.h"

#include <zlib.h>

#include "loggers/protobuf.h"

namespace trainctl::wandb {
namespace {

using protobuf::field;
using protobuf::little_endian;

/// The fields of Record that each hold one kind of message.
enum RecordType : std::uint8_t {
  history_record = 2,
  summary_record = 3,
  run_record = 17,
  exit_record = 18,
  final_record = 20,
  header_record = 21,
  footer_record = 22,
};

/// A record that does not fit in the rest of a block goes on in the next.
enum class Chunk : std::uint8_t { whole = 1, first, middle, last };

constexpr std::size_t block_size = 32'768;
constexpr std::size_t chunk_head_size = 7;

std::string chunk(Chunk kind, std::string_view bytes) {
  const std::string body = cat(static_cast<char>(kind), bytes);
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return cat(little_endian(static_cast<std::uint32_t>(checksum)),
             little_endian(static_cast<std::uint16_t>(bytes.size())), body);
}

Chunk chunk_kind(bool is_first, bool is_last) {
  if (is_first) return is_last ? Chunk::whole : Chunk::first;
  return is_last ? Chunk::last : Chunk::middle;
}

/// A config, a summary and a row of history all list their items alike. W&B reads a bare NaN.
std::string items(const OrderedJson& object, std::string_view null_text) {
  constexpr unsigned item = 1;
  constexpr unsigned key = 1;
  constexpr unsigned value_json = 16;
  std::string bytes;
  for (const auto& [name, value] : object.items()) {
    const std::string text = value.is_null() ? std::string(null_text) : compact_json(value);
    bytes += field(item, field(key, name) + field(value_json, text));
  }
  return bytes;
}

std::string run_message(const RunDescription& run) {
  constexpr unsigned config = 4;
  constexpr unsigned tags = 10;
  constexpr unsigned start_time = 17;
  constexpr unsigned seconds = 1;
  const std::initializer_list<std::pair<unsigned, std::string_view>> texts = {
      {1, run.id}, {2, run.entity}, {3, run.project}, {6, run.group}, {7, run.job_type}, {8, run.name}, {9, run.notes}};
  std::string message;
  for (const auto& [number, text] : texts) {
    if (!text.empty()) message += field(number, text);
  }
  for (const std::string& tag : run.tags) message += field(tags, tag);
  return cat(message, field(config, items(run.config, "null")), field(start_time, field(seconds, run.start_seconds)));
}

}  // namespace

std::string FileEncoder::start(const RunDescription& run) {
  constexpr std::uint16_t magic = 0xBEE1;
  std::string bytes = cat(":W&B", little_endian(magic), '\0');
  length_ = bytes.size();
  bytes += record(header_record, "");
  bytes += record(run_record, run_message(run));
  return bytes;
}

std::string FileEncoder::history(std::int64_t step, const OrderedJson& values) {
  constexpr unsigned history_step = 2;
  constexpr unsigned number = 1;
  return record(history_record,
                cat(items(values, "NaN"), items({{"_step", step}}, ""), field(history_step, field(number, step))));
}

std::string FileEncoder::finish(const OrderedJson& summary, std::int64_t exit_code) {
  constexpr unsigned code = 1;
  std::string bytes = record(summary_record, items(summary, "NaN"));
  bytes += record(exit_record, field(code, exit_code));
  bytes += record(final_record, "");
  bytes += record(footer_record, "");
  return bytes;
}

std::string FileEncoder::record(unsigned type, std::string_view message) {
  constexpr unsigned number = 1;
  const std::string whole = field(number, ++records_) + field(type, message);
  std::string bytes;
  bool is_first = true;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::size_t room = block_size - ((length_ + bytes.size()) % block_size);
    if (room < chunk_head_size) {
      bytes.append(room, '\0');
      continue;
    }
    const std::string_view part = rest.substr(0, room - chunk_head_size);
    bytes += chunk(chunk_kind(is_first, part.size() == rest.size()), part);
    rest.remove_prefix(part.size());
    is_first = false;
  }
  length_ += bytes.size();
  return bytes;
}

}  // namespace trainctl::wandb
