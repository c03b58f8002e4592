#include "io/tensors/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/mapped_file.h"
#include "io/files/json_tree.h"

namespace trainctl {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie in memory");

constexpr std::uint64_t largest_header = 100'000'000;  // The format's own limit.
constexpr const char* stray_bytes = "there are stray bytes after its last tensor";

}  // namespace

bool looks_like_safetensors(std::string_view start) {
  return start.size() > 10 && start.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6);
}

std::size_t element_size(const std::string& dtype) {
  static const std::map<std::string, std::size_t> sizes = {
      {"F64", 8},     {"I64", 8},     {"U64", 8},         {"F32", 4},         {"I32", 4}, {"U32", 4},  {"F16", 2},
      {"BF16", 2},    {"I16", 2},     {"U16", 2},         {"I8", 1},          {"U8", 1},  {"BOOL", 1}, {"F8_E4M3", 1},
      {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"F8_E4M3FNUZ", 1}, {"F8_E5M2FNUZ", 1}, {"C64", 8}};
  const auto size = sizes.find(dtype);
  return size == sizes.end() ? 0 : size->second;
}

std::int64_t StoredTensor::numel() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

SafetensorsWriter::SafetensorsWriter(const StoredTensors& tensors, const Metadata& metadata) {
  // The widest types go first, so that every tensor is aligned when the file is mapped.
  std::vector<const StoredTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater{}, [](const auto* entry) { return element_size(entry->second.dtype); });

  nlohmann::json header = {{"__metadata__", metadata}};
  std::size_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    header[name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
    contents_.push_back(&tensor.bytes);
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(static_cast<std::uint64_t>(text.size()));
  header_ = std::string(length.begin(), length.end()) + text;
}

std::size_t SafetensorsWriter::size() const {
  std::size_t total = header_.size();
  for (const TensorBytes* bytes : contents_) total += bytes->size();
  return total;
}

void SafetensorsWriter::write(ByteSink& sink) const {
  sink.write(header_);
  for (const TensorBytes* bytes : contents_) {
    bytes->for_each_piece([&](std::string_view piece) { sink.write(piece); });
  }
}

SafetensorsReader::SafetensorsReader(ByteSource& source, std::string name) : source_(source), name_(std::move(name)) {
  const std::string start = source_.take(9);
  std::uint64_t length = 0;
  if (start.size() < 9) fail("the file is truncated inside its header");
  std::memcpy(&length, start.data(), sizeof length);
  if (start[8] != '{' || length == 0 || length > largest_header) {
    fail("not a safetensors file, or its start is damaged");
  }
  const std::string header = '{' + source_.take(length - 1);
  if (header.size() < length) fail("the file is truncated inside its header");
  if (header.find('\0') != std::string::npos) fail("its header is damaged");  // The JSON parser would stop there.
  try {
    parse_header(header);
  } catch (const nlohmann::json::exception&) {
    fail("its header is damaged");
  }
}

void SafetensorsReader::parse_header(const std::string& header) {
  // `standard_json` limits the nesting. The parser's own callback could, but takes quadratic time.
  const nlohmann::json json = nlohmann::json::parse(standard_json(header));
  for (const auto& [name, value] : json.items()) {
    if (name == "__metadata__") {
      if (!value.is_null()) metadata_ = value.get<Metadata>();
      continue;
    }
    const auto whole_number = [&](const nlohmann::json& number) {
      if (!number.is_number_unsigned() || number > std::uint64_t{1} << 53U) {
        fail(cat("the sizes of ", name, " are damaged"));
      }
      return number.get<std::uint64_t>();
    };
    Entry entry{name,
                {.dtype = value.at("dtype")},
                whole_number(value.at("data_offsets").at(0)),
                whole_number(value.at("data_offsets").at(1))};
    auto size = static_cast<double>(element_size(entry.tensor.dtype));
    if (size == 0) fail(cat(name, " has the unknown type ", in_quotes(entry.tensor.dtype)));
    double extent = 1;
    for (const auto& length : value.at("shape")) {
      entry.tensor.shape.push_back(static_cast<std::int64_t>(whole_number(length)));
      size *= length.get<double>();
      extent *= std::max(1.0, length.get<double>());
    }
    if (extent > 0x1p53 || entry.end < entry.begin || size != static_cast<double>(entry.end - entry.begin)) {
      fail(cat("the shape of ", name, " does not match its offsets"));
    }
    entries_.push_back(std::move(entry));
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t position = 0;
  for (const Entry& entry : entries_) {
    if (entry.begin != position) fail(cat(entry.name, " overlaps another tensor, or leaves a gap"));
    position = entry.end;
  }
}

StoredTensors SafetensorsReader::layout() const {
  StoredTensors tensors;
  for (const Entry& entry : entries_) tensors[entry.name] = entry.tensor;
  return tensors;
}

StoredTensors SafetensorsReader::read_tensors() {
  StoredTensors tensors = layout();
  for (const Entry& entry : entries_) {
    StoredTensor& tensor = tensors[entry.name];
    tensor.bytes = source_.take(entry.end - entry.begin);
    if (tensor.bytes.size() < entry.end - entry.begin) fail("the file is truncated inside " + entry.name);
  }
  if (!source_.take(1).empty()) fail(stray_bytes);
  return tensors;
}

std::map<std::string, std::string_view> SafetensorsReader::views(std::string_view data) const {
  std::map<std::string, std::string_view> parts;
  for (const Entry& entry : entries_) {
    if (entry.end > data.size()) fail("the file is truncated inside " + entry.name);
    parts[entry.name] = data.substr(entry.begin, entry.end - entry.begin);
  }
  if (data.size() > (entries_.empty() ? 0 : entries_.back().end)) fail(stray_bytes);
  return parts;
}

StoredTensors SafetensorsReader::tensors_in(std::string_view data, const std::shared_ptr<const void>& owner) const {
  StoredTensors tensors = layout();
  for (const auto& [name, bytes] : views(data)) tensors[name].bytes = {bytes, owner};
  return tensors;
}

StoredTensors map_safetensors(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  MemorySource source(file->bytes());
  const SafetensorsReader reader(source, path);
  return reader.tensors_in(source.rest(), file);
}

void SafetensorsReader::fail(const std::string& cause) const {
  throw Error(ExitCode::bad_data, name_, ": ", cause, "; copy it again, or use another file");
}

}  // namespace trainctl
