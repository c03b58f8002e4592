#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "io/tensors/tensor_bytes.h"

namespace trainctl {

/// A tensor as a file holds it: little-endian, in C order.
struct StoredTensor {
  std::string dtype;  ///< As safetensors names it: F32, I64...
  std::vector<std::int64_t> shape;
  TensorBytes bytes;

  std::int64_t numel() const;
};

/// Bytes an element, or 0 for an unknown type.
std::size_t element_size(const std::string& dtype);

/// Whether a file that begins with `start` has a header's length and then its first key.
bool looks_like_safetensors(std::string_view start);

using StoredTensors = std::map<std::string, StoredTensor>;
using Metadata = std::map<std::string, std::string>;

/// Lays a safetensors file out. It refers to `tensors`, which must outlive it.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const StoredTensors& tensors, const Metadata& metadata);

  std::size_t size() const;
  void write(ByteSink& sink) const;

 private:
  std::string header_;
  std::vector<const TensorBytes*> contents_;
};

/// Reads a safetensors file front to back, trusting none of its sizes. `name` is for error messages.
class SafetensorsReader {
 public:
  SafetensorsReader(ByteSource& source, std::string name);

  const Metadata& metadata() const { return metadata_; }
  /// The tensors without their bytes.
  StoredTensors layout() const;
  StoredTensors read_tensors();

  /// Each tensor's part of `data`, which is all that follows the header.
  std::map<std::string, std::string_view> views(std::string_view data) const;
  /// The tensors, which stay in `data`.
  StoredTensors tensors_in(std::string_view data, const std::shared_ptr<const void>& owner) const;

 private:
  struct Entry {
    std::string name;
    StoredTensor tensor;
    std::uint64_t begin;
    std::uint64_t end;
  };

  void parse_header(const std::string& header);
  [[noreturn]] void fail(const std::string& cause) const;

  ByteSource& source_;
  std::string name_;
  Metadata metadata_;
  std::vector<Entry> entries_;
};

/// The tensors of a file, which stay in it.
StoredTensors map_safetensors(const fs::path& path);

}  // namespace trainctl
