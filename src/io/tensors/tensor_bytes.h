#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// The bytes of a stored tensor. They may lie in memory or in a mapped file, or be made when they are asked for. So a
/// checkpoint of any size is read and written in pieces. Copies share the bytes.
class TensorBytes {
 public:
  /// Fills `out` from `offset` on. Both are whole numbers of elements.
  using Reader = std::function<void(std::size_t offset, std::span<char> out)>;

  TensorBytes() = default;
  TensorBytes(std::string bytes);  // NOLINT(google-explicit-constructor)
  TensorBytes(std::string_view bytes, std::shared_ptr<const void> owner);
  TensorBytes(std::size_t size, Reader reader) : size_(size), reader_(std::move(reader)) {}
  /// One after another.
  static TensorBytes joined(std::vector<TensorBytes> parts);

  std::size_t size() const { return size_; }
  void read(std::size_t offset, std::span<char> out) const;
  /// In order, and a few megabytes at a time.
  void for_each_piece(const std::function<void(std::string_view)>& action) const;
  std::string str() const;
  /// Where they lie. Empty if they are made on demand.
  std::string_view view() const { return view_; }
  /// XXH3, as 16 hex digits.
  std::string checksum() const;

  bool operator==(const TensorBytes& other) const;

 private:
  std::size_t size_ = 0;
  std::string_view view_;
  std::shared_ptr<const void> owner_;
  Reader reader_;
};

}  // namespace trainctl
