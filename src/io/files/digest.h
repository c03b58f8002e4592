#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's name
struct XXH3_state_s;   // NOLINT(readability-identifier-naming): xxHash's name

namespace trainctl {

/// XXH3 (64 bits, seed 0) as 16 hex digits.
std::string xxh3(std::string_view bytes);

std::uint64_t xxh3_bits(std::string_view bytes);

/// The same of bytes that come in pieces.
class Xxh3 {
 public:
  Xxh3();

  void add(std::string_view bytes);
  std::uint64_t bits() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

/// Stands for a file without reading it all.
struct FileSample {
  std::int64_t size = 0;
  /// `count` blocks from its start to its end, evenly spaced; or all of it, if that is no more.
  std::string bytes;

  /// Empty if the file cannot be read, which is reported when its contents are needed.
  static FileSample of(const std::filesystem::path& path, std::int64_t count, std::int64_t block_size);
};

/// A checksum that others publish: MD5, SHA1 or SHA256.
class Digest {
 public:
  explicit Digest(const char* method);

  void add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace trainctl
