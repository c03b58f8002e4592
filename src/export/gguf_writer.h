#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

/// By ggml's numbers.
enum class GgmlType : std::uint8_t { f32 = 0, f16 = 1, q8_0 = 8, bf16 = 30 };

/// q8_0 stores a row in blocks of so many int8 values, each block after its scale in f16.
inline constexpr std::int64_t q8_0_block = 32;

struct GgufTensor {
  std::string name;
  std::vector<std::int64_t> shape;  ///< In C order.
  GgmlType type = GgmlType::f32;
  /// It is called when the tensor is written, so that only one is held in its new form.
  std::function<std::string()> bytes;
};

/// Lays out a file in version 3 of GGUF: metadata, the list of tensors, and their aligned contents.
class GgufWriter {
 public:
  void add_string(std::string_view key, std::string_view value);
  /// As an unsigned number of 32 bits.
  void add_count(std::string_view key, std::int64_t value);
  void add_float(std::string_view key, double value);
  void add_bool(std::string_view key, bool value);
  void add_array(std::string_view key, const std::vector<std::string>& values);
  void add_array(std::string_view key, const std::vector<std::int32_t>& values);
  void add_array(std::string_view key, const std::vector<float>& values);
  void add_tensor(GgufTensor tensor) { tensors_.push_back(std::move(tensor)); }

  void write(ByteSink& sink) const;

  static constexpr std::string_view magic = "GGUF";

 private:
  enum class ValueType : std::uint8_t { uint32 = 4, int32 = 5, float32 = 6, boolean = 7, string = 8, array = 9 };

  void start_entry(std::string_view key, ValueType type);
  void start_array(std::string_view key, ValueType type, std::size_t size);

  std::string metadata_;
  std::uint64_t entries_ = 0;
  std::vector<GgufTensor> tensors_;
};

}  // namespace trainctl
