#include "io/digest.h"

#include <openssl/evp.h>
#include <xxhash.h>

#include <array>

#include "base/error.h"

namespace trainctl {

std::string xxh3(std::string_view bytes) { return hex(XXH3_64bits(bytes.data(), bytes.size())); }

Md5::Md5() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(context_.get(), EVP_md5(), nullptr) != 1) {
    throw Error(
        ExitCode::surroundings,
        "this system's OpenSSL refuses MD5, so a download cannot be checked; fetch the files yourself and set datadir");
  }
}

void Md5::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Md5::finish() {
  std::array<unsigned char, 16> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  std::string text;
  for (const unsigned char byte : digest) text += hex(byte).substr(14);
  return text;
}

}  // namespace trainctl
