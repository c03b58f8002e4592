#include "text/corpus/token_file.h"

#include <algorithm>
#include <cstring>

namespace trainctl {
namespace {

/// A cache file holds the ids, then the records, then this, and then a checksum of all that.
struct Footer {
  std::int64_t tokens;
  std::int64_t records;
  std::uint64_t stamp;
  std::uint64_t fingerprint;
};

template <class T>
std::string_view raw_bytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <class T>
T value_at(std::string_view bytes, std::int64_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace

void TokenWriter::write(std::span<const TokenId> ids) {
  tokens_ += std::ssize(ids);
  const std::vector<std::uint16_t> narrow(ids.begin(), width_ == 2 ? ids.end() : ids.begin());
  put(width_ == 2 ? raw_bytes(std::span(narrow)) : raw_bytes(ids));
}

void TokenWriter::put(std::string_view bytes) {
  checksum_.add(bytes);
  file_.write(bytes);
}

void TokenWriter::add_record(TokenRecord record) {
  record.begin += tokens_;
  records_.push_back(record);
}

void TokenWriter::commit(std::uint64_t stamp) {
  const Footer footer{tokens_, std::ssize(records_), stamp, fingerprint.bits()};
  while (!records_.empty()) {
    const auto end = records_.begin() + std::min<std::ptrdiff_t>(std::ssize(records_), 1 << 16);
    const std::vector<TokenRecord> some(records_.begin(), end);
    put(raw_bytes(std::span(some)));
    records_.erase(records_.begin(), end);
  }
  put(raw_bytes(std::span(&footer, 1)));
  const std::uint64_t checksum = checksum_.bits();
  file_.write(raw_bytes(std::span(&checksum, 1)));
  file_.commit();
}

TokenFile::TokenFile(const fs::path& path, std::int64_t width)
    : path_(path), file_(path), width_(width), size_(std::ssize(file_.bytes()) / width) {}

std::shared_ptr<const TokenFile> TokenFile::if_current(const fs::path& path, std::int64_t width, std::uint64_t stamp) {
  if (!path_exists(path)) return nullptr;
  const auto tokens = std::make_shared<TokenFile>(path, width);
  const std::string_view bytes = tokens->file_.bytes();
  const std::int64_t checked = std::ssize(bytes) - std::int64_t{sizeof(std::uint64_t)};
  const std::int64_t body = checked - std::int64_t{sizeof(Footer)};
  if (body < 0) return nullptr;
  const auto footer = value_at<Footer>(bytes, body);
  if (footer.stamp != stamp) return nullptr;
  if (tokens->hash_of_first(static_cast<std::size_t>(checked)) != value_at<std::uint64_t>(bytes, checked)) {
    return nullptr;
  }
  tokens->size_ = footer.tokens;
  tokens->records_ = footer.records;
  tokens->fingerprint_ = footer.fingerprint;
  return tokens;
}

std::uint64_t TokenFile::hash_of_first(std::size_t bytes) const {
  constexpr std::size_t step = 4U << 20U;
  Xxh3 hash;
  for (std::size_t begin = 0; begin < bytes; begin += step) {
    hash.add(file_.bytes().substr(begin, std::min(step, bytes - begin)));
    release();
  }
  return hash.bits();
}

std::string_view TokenFile::bytes_of(std::int64_t begin, std::int64_t count) const {
  if (begin < 0 || count < 0 || begin + count > size_) {
    throw Error(ExitCode::bad_data, path_, ": is damaged; delete it");
  }
  return file_.bytes().substr(static_cast<std::size_t>(begin * width_), static_cast<std::size_t>(count * width_));
}

TokenIds TokenFile::read(std::int64_t begin, std::int64_t count) const {
  const std::string_view bytes = bytes_of(begin, count);
  TokenIds ids(static_cast<std::size_t>(count));
  std::int64_t offset = 0;
  for (TokenId& id : ids) {
    id = width_ == 2 ? value_at<std::uint16_t>(bytes, offset) : value_at<TokenId>(bytes, offset);
    offset += width_;
  }
  return ids;
}

std::int64_t TokenFile::largest_id() const {
  constexpr std::int64_t step = 1 << 21;
  std::uint32_t largest = 0;
  for (std::int64_t begin = 0; begin < size_; begin += step) {
    for (const TokenId id : read(begin, std::min(step, size_ - begin))) {
      largest = std::max(largest, static_cast<std::uint32_t>(id));
    }
    release();
  }
  return largest;
}

TokenRecord TokenFile::record(std::int64_t index) const {
  return value_at<TokenRecord>(file_.bytes(), (size_ * width_) + (index * std::int64_t{sizeof(TokenRecord)}));
}

void TokenFile::release() const {
  constexpr std::size_t small_file = 32U << 20U;
  if (file_.bytes().size() > small_file) file_.release();
}

}  // namespace trainctl
