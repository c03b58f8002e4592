#include "io/files/digest.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace trainctl {

std::string xxh3(std::string_view bytes) { return hex(xxh3_bits(bytes)); }

std::uint64_t xxh3_bits(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Xxh3::Xxh3() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Xxh3::add(std::string_view bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

std::uint64_t Xxh3::bits() const { return XXH3_64bits_digest(state_.get()); }

FileSample FileSample::of(const std::filesystem::path& path, std::int64_t count, std::int64_t block_size) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  FileSample sample{std::max<std::int64_t>(::lseek(file, 0, SEEK_END), 0)};
  if (sample.size <= count * block_size) {
    count = 1;
    block_size = sample.size;
  } else {
    ::posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);  // Reading ahead would fetch most of a photo.
  }
  sample.bytes.resize(static_cast<std::size_t>(count * block_size));
  for (std::int64_t block = 0; block < count; ++block) {
    const std::int64_t offset = block == 0 ? 0 : (sample.size - block_size) * block / (count - 1);
    if (::pread(file, sample.bytes.data() + (block * block_size), static_cast<std::size_t>(block_size), offset) < 0) {
      break;
    }
  }
  ::close(file);
  return sample;
}

Digest::Digest(const char* method) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(method), nullptr) != 1) {
    throw Error(ExitCode::environment, "this system's OpenSSL refuses ", method,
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
