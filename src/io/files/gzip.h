#pragma once

#include "base/files.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace trainctl {

std::string gzipped(std::string_view bytes);

/// A data file's bytes, unpacked if it is gzipped. The contents decide, not the name.
class GzipSource final : public ByteSource {
 public:
  explicit GzipSource(fs::path path);
  GzipSource(GzipSource&&) = delete;
  ~GzipSource() override;

  std::size_t read(char* out, std::size_t size) override;

 private:
  fs::path path_;
  gzFile_s* file_;
};

}  // namespace trainctl
