#pragma once

#include <string_view>

#include "base/files.h"

namespace trainctl {

/// A file's bytes, which the system reads as they are touched and may drop again.
class MappedFile {
 public:
  /// Throws an Error about bad data if it cannot be read.
  explicit MappedFile(const fs::path& path);
  MappedFile(MappedFile&&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

  /// Takes the pages that were touched off the process's account. They come back from the system's cache if need be.
  void release() const;

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
};

/// Reads bytes that are in memory already.
class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : rest_(bytes) {}

  std::size_t read(char* out, std::size_t size) override {
    size = rest_.copy(out, size);
    rest_.remove_prefix(size);
    return size;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace trainctl
