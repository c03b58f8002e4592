#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's name

namespace trainctl {

/// XXH3 (64 bits, seed 0) as 16 hex digits.
std::string xxh3(std::string_view bytes);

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
