// ggml has a writer, but conda-forge packages it only inside llama.cpp, which needs Vulkan and an MKL of its own.

#include "export/gguf_writer.h"

#include <bit>
#include <ranges>
#include <stdexcept>

namespace trainctl {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
void put_number(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_string(std::string& out, std::string_view text) {
  put_number<std::uint64_t>(out, text.size());
  out += text;
}

std::string padding_after(std::size_t size) {
  constexpr std::size_t alignment = 32;
  std::string zeros((alignment - (size % alignment)) % alignment, '\0');
  return zeros;
}

std::size_t stored_size(const GgufTensor& tensor) {
  std::int64_t count = 1;
  for (const std::int64_t size : tensor.shape) count *= size;
  if (tensor.type == GgmlType::q8_0) return static_cast<std::size_t>(count / q8_0_block * (2 + q8_0_block));
  return static_cast<std::size_t>(count * (tensor.type == GgmlType::f32 ? 4 : 2));
}

}  // namespace

void GgufWriter::start_entry(std::string_view key, ValueType type) {
  ++entries_;
  put_string(metadata_, key);
  put_number(metadata_, static_cast<std::uint32_t>(type));
}

void GgufWriter::start_array(std::string_view key, ValueType type, std::size_t size) {
  start_entry(key, ValueType::array);
  put_number(metadata_, static_cast<std::uint32_t>(type));
  put_number<std::uint64_t>(metadata_, size);
}

void GgufWriter::add_string(std::string_view key, std::string_view value) {
  start_entry(key, ValueType::string);
  put_string(metadata_, value);
}

void GgufWriter::add_count(std::string_view key, std::int64_t value) {
  start_entry(key, ValueType::uint32);
  put_number(metadata_, static_cast<std::uint32_t>(value));
}

void GgufWriter::add_float(std::string_view key, double value) {
  start_entry(key, ValueType::float32);
  put_number(metadata_, static_cast<float>(value));
}

void GgufWriter::add_bool(std::string_view key, bool value) {
  start_entry(key, ValueType::boolean);
  put_number<std::uint8_t>(metadata_, value ? 1 : 0);
}

void GgufWriter::add_array(std::string_view key, const std::vector<std::string>& values) {
  start_array(key, ValueType::string, values.size());
  for (const std::string& value : values) put_string(metadata_, value);
}

void GgufWriter::add_array(std::string_view key, const std::vector<std::int32_t>& values) {
  start_array(key, ValueType::int32, values.size());
  for (const std::int32_t value : values) put_number(metadata_, value);
}

void GgufWriter::add_array(std::string_view key, const std::vector<float>& values) {
  start_array(key, ValueType::float32, values.size());
  for (const float value : values) put_number(metadata_, value);
}

void GgufWriter::write(ByteSink& sink) const {
  constexpr std::uint32_t version = 3;
  std::string header(magic);
  put_number(header, version);
  put_number<std::uint64_t>(header, tensors_.size());
  put_number(header, entries_);
  header += metadata_;
  std::uint64_t offset = 0;
  for (const GgufTensor& tensor : tensors_) {
    put_string(header, tensor.name);
    put_number(header, static_cast<std::uint32_t>(tensor.shape.size()));
    for (const std::int64_t size : std::views::reverse(tensor.shape)) put_number(header, size);
    put_number(header, static_cast<std::uint32_t>(tensor.type));
    put_number(header, offset);
    offset += stored_size(tensor) + padding_after(stored_size(tensor)).size();
  }
  sink.write(header + padding_after(header.size()));
  for (const GgufTensor& tensor : tensors_) {
    const std::string bytes = tensor.bytes();
    if (bytes.size() != stored_size(tensor)) throw std::logic_error(tensor.name + " has another size than its shape");
    sink.write(bytes);
    sink.write(padding_after(bytes.size()));
  }
}

}  // namespace trainctl
