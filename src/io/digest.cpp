#include "io/digest.h"

#include <openssl/evp.h>
#include <xxhash.h>

#include <array>

#include "base/error.h"

namespace trainctl {

std::string xxh3(std::string_view bytes) { return hex(XXH3_64bits(bytes.data(), bytes.size())); }

Digest::Digest(const char* method) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(method), nullptr) != 1) {
    throw Error(ExitCode::surroundings, "this system's OpenSSL refuses ", method,
                ", so a download cannot be checked; fetch the files yourself and name their folder");
  }
}

void Digest::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &length);
  std::string text;
  for (const unsigned char byte : std::span(digest).first(length)) text += hex(byte).substr(14);
  return text;
}

}  // namespace trainctl
