#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"

struct archive;  // NOLINT(readability-identifier-naming): libarchive's name

namespace trainctl {

/// The archive suffix that `name` ends with (`.tar`, `.tgz`, `.tar.gz`, `.tar.bz2`, `.tar.lzma`, `.tar.xz`), or
/// nothing.
std::string_view archive_suffix(std::string_view name);

/// Whether a file that starts with these bytes (512 are enough) is a tar or zip archive, or is compressed.
bool looks_like_archive(std::string_view start);

/// Reads the members of an archive in order. Nothing is unpacked to disk, so members' names can do no harm.
class ArchiveReader final : public ByteSource {
 public:
  explicit ArchiveReader(fs::path path);

  /// Moves to the next regular file and returns its name.
  std::optional<std::string> next();
  /// Of that file, unpacked.
  std::int64_t member_size() const { return member_size_; }

  struct Extent {
    std::int64_t offset = 0;
    std::int64_t size = 0;
  };
  /// Where the member that `next` has just named lies in the file. Nothing unless that is a plain tar archive.
  std::optional<Extent> extent() const;
  std::size_t read(char* out, std::size_t size) override;

 private:
  [[noreturn]] void fail() const;

  fs::path path_;
  std::int64_t member_size_ = 0;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// Writes a tar archive of one member to `sink`, compressed as `suffix` says.
class ArchiveWriter final : public ByteSink {
 public:
  ArchiveWriter(ByteSink& sink, std::string_view suffix, const std::string& member, std::size_t size);
  ArchiveWriter(ArchiveWriter&&) = delete;
  ~ArchiveWriter() override;

  void write(std::string_view bytes) override;
  void finish();

 private:
  void check(bool succeeded) const;

  ByteSink& sink_;
  std::exception_ptr sink_failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace trainctl
