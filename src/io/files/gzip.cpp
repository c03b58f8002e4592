#include "io/files/gzip.h"

#include <zlib.h>

#include <cerrno>

namespace trainctl {

GzipSource::GzipSource(fs::path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe")) {
  if (file_ == nullptr) {
    throw Error(ExitCode::bad_data, path_, ": cannot read: ", std::generic_category().message(errno),
                "; check the path and its permissions");
  }
  gzbuffer(file_, 1U << 18U);
}

GzipSource::~GzipSource() { gzclose(file_); }

std::size_t GzipSource::read(char* out, std::size_t size) {
  const std::size_t got = gzfread(out, 1, size, file_);
  int status = Z_OK;
  gzerror(file_, &status);
  if (status == Z_ERRNO) {
    throw Error(ExitCode::bad_data, path_, ": cannot read: ", std::generic_category().message(errno),
                "; check the path");
  }
  if (status != Z_OK) {
    throw Error(ExitCode::bad_data, path_, ": the file is ", status == Z_BUF_ERROR ? "truncated" : "damaged",
                "; copy or download it again");
  }
  return got;
}

std::string gzipped(std::string_view bytes) {
  constexpr int with_gzip_header = MAX_WBITS + 16;
  constexpr std::size_t chunk = 1U << 20U;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, with_gzip_header, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed;
  for (int status = Z_OK; status == Z_OK;) {
    const std::string_view next = bytes.substr(stream.total_in, chunk);
    packed.resize(stream.total_out + chunk);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(next.data()));
    stream.avail_in = static_cast<uInt>(next.size());
    stream.next_out = reinterpret_cast<Bytef*>(&packed[stream.total_out]);
    stream.avail_out = chunk;
    status = deflate(&stream, next.end() == bytes.end() ? Z_FINISH : Z_NO_FLUSH);
  }
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace trainctl
