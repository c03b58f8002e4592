#pragma once

#include <deque>
#include <functional>
#include <span>

#include "base/mapped_file.h"
#include "text/word_model.h"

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

 private:
  AtomicFile file_;
  std::int64_t width_;
  std::int64_t tokens_ = 0;
  std::deque<TokenRecord> records_;
};

/// Token ids that stay on disk. It may be read from several threads.
class TokenFile {
 public:
  /// A file of nothing but ids, each `width` bytes wide, as nanoGPT writes them.
  TokenFile(const fs::path& path, std::int64_t width);

  /// What `fill` makes of `sources`. That is kept in the cache, and made again only if a source has changed. `recipe`
  /// holds all else that decides the result.
  static std::shared_ptr<const TokenFile> cached(std::span<const fs::path> sources, const std::string& recipe,
                                                 std::int64_t vocabulary,
                                                 const std::function<void(TokenWriter&)>& fill);

  std::int64_t size() const { return size_; }
  TokenIds read(std::int64_t begin, std::int64_t count) const;
  std::int64_t largest_id() const;

  std::int64_t records() const { return records_; }
  TokenRecord record(std::int64_t index) const;

  /// Keeps a large file from filling the process's memory as it is read.
  void release() const;

 private:
  static std::shared_ptr<const TokenFile> if_current(const fs::path& path, std::int64_t width, std::uint64_t stamp);

  fs::path path_;
  MappedFile file_;
  std::int64_t width_;
  std::int64_t size_;
  std::int64_t records_ = 0;
};

}  // namespace trainctl
