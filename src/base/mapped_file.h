#pragma once

#include <string_view>

#include "base/files.h"

namespace trainctl {

/// A file's bytes, which the system reads as they are touched and may drop again. If the file is cut short meanwhile,
/// they read as zeros, and `require_mapped_files_unchanged` throws.
class MappedFile {
 public:
  /// Throws an Error about bad data if it cannot be read.
  explicit MappedFile(const fs::path& path);
  MappedFile(MappedFile&&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

  /// Takes the pages that were touched off the process's account. They come back from the system's cache if need be.
  void release() const;

  struct Watch;

 private:
  void* start_ = nullptr;
  std::size_t size_ = 0;
  Watch* watch_ = nullptr;
};

/// Throws an Error about bad data if a file has been written to while it was mapped. Call it after reading.
void require_mapped_files_unchanged();

/// Call it after reading `bytes`. If they lie in a mapped file, it takes their pages off the process's account, and
/// throws an Error about bad data if that file has been written to.
void finish_reading(std::string_view bytes);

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
