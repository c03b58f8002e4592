#include "io/gzip.h"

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

}  // namespace trainctl
