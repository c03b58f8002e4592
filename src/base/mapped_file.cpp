#include "base/mapped_file.h"

#include <sys/mman.h>

#include <system_error>

namespace trainctl {

MappedFile::MappedFile(const fs::path& path) {
  File file = File::to_read(path, ExitCode::bad_data);
  if (file.take(1).empty()) return;
  size_ = static_cast<std::size_t>(file.size());
  start_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor_, 0);
  if (start_ == MAP_FAILED) {
    throw Error(ExitCode::bad_data, path, ": cannot map it into memory: ", std::generic_category().message(errno),
                "; name a regular file");
  }
}

MappedFile::~MappedFile() {
  if (start_ != nullptr) ::munmap(start_, size_);
}

void MappedFile::release() const {
  if (start_ != nullptr) ::madvise(start_, size_, MADV_DONTNEED);
}

}  // namespace trainctl
