#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"

namespace trainctl {

namespace fs = std::filesystem;

/// Where bytes go, one piece after another.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void write(std::string_view bytes) = 0;
};

/// Where bytes come from. `read` returns fewer than `size` only at the end.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual std::size_t read(char* out, std::size_t size) = 0;

  /// Up to `size` bytes. Memory grows with what arrives, so a size from a damaged header does no harm.
  std::string take(std::size_t size);
};

/// An open file. Every failure throws an Error that names it.
class File final : public ByteSink, public ByteSource {
 public:
  /// `blame` is the exit code of a failure: an unreadable recipe and unreadable data differ.
  static File to_read(const fs::path& path, ExitCode blame);
  static File to_append(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File() override;

  std::size_t read(char* out, std::size_t size) override;
  void write(std::string_view bytes) override;
  std::int64_t size() const;
  void truncate(std::int64_t size);
  /// Returns when the contents would survive a power cut.
  void sync() const;
  /// False if another process holds the lock. The system drops a lock when its process ends, however it ends.
  bool try_lock() const;

 private:
  friend class AtomicFile;
  friend class MappedFile;
  File(const fs::path& path, int flags, ExitCode blame, fs::path shown_as);
  [[noreturn]] void fail(std::string_view action) const;

  fs::path path_;
  ExitCode blame_;
  int descriptor_;
};

/// A file that appears under its name whole or not at all. Without `commit`, the fragment is removed.
class AtomicFile final : public ByteSink {
 public:
  explicit AtomicFile(const fs::path& path);
  AtomicFile(AtomicFile&&) = delete;
  ~AtomicFile() override;

  void write(std::string_view bytes) override { file_.write(bytes); }
  /// Goes back to the start, for a header that is known last.
  void rewind();
  void commit();

 private:
  fs::path path_;
  fs::path fragment_;
  File file_;
};

/// A file or folder that is removed when this goes out of scope.
class ScratchFile {
 public:
  explicit ScratchFile(fs::path path) : path_(std::move(path)) {}
  ScratchFile(ScratchFile&&) = delete;
  ~ScratchFile();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// If `path` is the fragment of an AtomicFile or a link, the name that it was meant to get; otherwise empty.
fs::path name_behind_fragment(const fs::path& path);

/// Removes what killed writers of `path` have left. The caller must hold a lock that all its writers take.
void remove_fragments_of(const fs::path& path);

/// Returns once no other process or thread holds the lock on `path`. `work` says what is being waited for.
File wait_for_lock(const fs::path& path, std::string_view work);

void write_file(const fs::path& path, std::string_view bytes);
/// Points `link` at `target` in one step, by a relative path, so that the folder can be moved.
void replace_link(const fs::path& link, const fs::path& target);
void make_folder(const fs::path& folder);
/// Makes the folder and proves that a file can be written in it.
void require_writable(const fs::path& folder);
/// Like fs::exists, but a path that cannot be examined counts as absent.
bool path_exists(const fs::path& path);

fs::path expand_home(std::string_view path);

/// An environment variable, or `otherwise` if it is unset or empty.
std::string variable_or(const char* name, const std::string& otherwise = "");

/// All of a file that is small enough to hold. A failure counts as bad data.
std::string read_file(const fs::path& path);
/// `$XDG_CACHE_HOME/trainctl`, or `~/.cache/trainctl`.
fs::path cache_folder();

}  // namespace trainctl
