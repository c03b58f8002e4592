#pragma once

#include <deque>
#include <optional>
#include <span>

#include "base/mapped_file.h"
#include "io/files/digest.h"
#include "text/tokenizer/word_model.h"

namespace trainctl {

/// Where one document lies among a file's tokens.
struct TokenRecord {
  std::int64_t begin = 0;
  std::int32_t length = 0;
  std::int32_t prompt_length = 0;
};

/// Fills a cache file.
class TokenWriter {
 public:
  TokenWriter(const fs::path& path, std::int64_t width) : file_(path), width_(width) {}

  void write(std::span<const TokenId> ids);
  /// Lists a document. `begin` counts from the tokens that have been written so far.
  void add_record(TokenRecord record);
  void commit(std::uint64_t stamp);

  /// They are kept, and shown whenever the file is used.
  std::vector<std::string> warnings;
  /// Takes the text that the tokens are made from.
  Xxh3 fingerprint;

 private:
  void put(std::string_view bytes);

  AtomicFile file_;
  Xxh3 checksum_;
  std::int64_t width_;
  std::int64_t tokens_ = 0;
  std::deque<TokenRecord> records_;
};

/// Token ids that stay on disk. It may be read from several threads.
class TokenFile {
 public:
  /// A file of nothing but ids, each `width` bytes wide, as nanoGPT writes them.
  TokenFile(const fs::path& path, std::int64_t width);

  /// What a TokenWriter committed with this `stamp`. Null if the file is absent, outdated or damaged.
  static std::shared_ptr<const TokenFile> if_current(const fs::path& path, std::int64_t width, std::uint64_t stamp);

  std::int64_t size() const { return size_; }
  TokenIds read(std::int64_t begin, std::int64_t count) const;
  std::int64_t largest_id() const;
  /// Of the text behind the tokens, or of the ids of a bare file.
  std::uint64_t fingerprint() const { return fingerprint_ ? *fingerprint_ : hash_of_first(file_.bytes().size()); }

  std::int64_t records() const { return records_; }
  TokenRecord record(std::int64_t index) const;
  /// The ids as the file holds them.
  std::string_view bytes_of(std::int64_t begin, std::int64_t count) const;
  std::int64_t width() const { return width_; }

  /// Keeps a large file from filling the process's memory as it is read.
  void release() const;

 private:
  std::uint64_t hash_of_first(std::size_t bytes) const;

  fs::path path_;
  MappedFile file_;
  std::int64_t width_;
  std::int64_t size_;
  std::int64_t records_ = 0;
  std::optional<std::uint64_t> fingerprint_;
};

}  // namespace trainctl
