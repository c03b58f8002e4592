#include "io/tensors/tensor_bytes.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "io/files/digest.h"

namespace trainctl {

namespace {

constexpr std::size_t piece_size = 4 << 20;

}  // namespace

TensorBytes::TensorBytes(std::string bytes) : size_(bytes.size()) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  view_ = *held;
  owner_ = held;
}

TensorBytes::TensorBytes(std::string_view bytes, std::shared_ptr<const void> owner)
    : size_(bytes.size()), view_(bytes), owner_(std::move(owner)) {}

TensorBytes TensorBytes::joined(std::vector<TensorBytes> parts) {
  std::size_t size = 0;
  for (const TensorBytes& part : parts) size += part.size();
  return {size, [parts = std::move(parts)](std::size_t offset, std::span<char> out) {
            for (const TensorBytes& part : parts) {
              const std::size_t skipped = std::min(offset, part.size());
              const std::size_t taken = std::min(out.size(), part.size() - skipped);
              part.read(skipped, out.first(taken));
              offset -= skipped;
              out = out.subspan(taken);
            }
          }};
}

void TensorBytes::read(std::size_t offset, std::span<char> out) const {
  if (out.empty()) return;
  if (reader_) {
    reader_(offset, out);
    return;
  }
  for (std::size_t done = 0; done < out.size(); done += piece_size) {
    const std::string_view piece = view_.substr(offset + done, std::min(piece_size, out.size() - done));
    piece.copy(&out[done], piece.size());
    finish_reading(piece);
  }
}

void TensorBytes::for_each_piece(const std::function<void(std::string_view)>& action) const {
  std::string made;
  for (std::size_t offset = 0; offset < size_; offset += piece_size) {
    if (reader_) {
      made.resize(std::min(piece_size, size_ - offset));
      reader_(offset, made);
    }
    const std::string_view piece = reader_ ? made : view_.substr(offset, piece_size);
    action(piece);
    finish_reading(piece);
  }
}

std::string TensorBytes::str() const {
  std::string bytes(size_, 0);
  read(0, bytes);
  return bytes;
}

std::string TensorBytes::checksum() const {
  Xxh3 hash;
  for_each_piece([&](std::string_view piece) { hash.add(piece); });
  return hex(hash.bits());
}

bool TensorBytes::operator==(const TensorBytes& other) const {
  bool is_equal = size_ == other.size_;
  std::string own;
  std::string others;
  for (std::size_t offset = 0; is_equal && offset < size_; offset += piece_size) {
    own.resize(std::min(piece_size, size_ - offset));
    others.resize(own.size());
    read(offset, own);
    other.read(offset, others);
    is_equal = own == others;
  }
  return is_equal;
}

}  // namespace trainctl
