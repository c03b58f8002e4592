#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <thread>
#include <utility>

#include "base/activity.h"
#include "base/log.h"
#include "base/signals.h"

namespace trainctl {
namespace {

constexpr std::string_view fragment_suffix = ".part";

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

/// `.NAME.RANDOM.part`: hidden, and distinct even when several machines write one shared file.
fs::path fragment_for(const fs::path& path) {
  make_folder(folder_of(path));
  return folder_of(path) / cat('.', path.filename(), '.', hex(std::random_device{}()).substr(8), fragment_suffix);
}

std::string_view remedy_for(const std::error_code& error) {
  if (error == std::errc::no_space_on_device || error.value() == EDQUOT || error == std::errc::file_too_large) {
    return "; free some space or choose another folder";
  }
  if (error == std::errc::no_such_file_or_directory) return "; check the path";
  if (error == std::errc::is_a_directory) return "; name a file";
  return "; check the path and its permissions";
}

[[noreturn]] void fail_on(ExitCode blame, const fs::path& path, std::string_view action, const std::error_code& error) {
  throw Error(blame, path, ": cannot ", action, ": ", error.message(), remedy_for(error));
}

void rename_durably(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) fail_on(ExitCode::environment, to, "write", error);
  File::to_read(folder_of(to), ExitCode::environment).sync();
}

}  // namespace

std::string ByteSource::take(std::size_t size) {
  constexpr std::size_t first_step = 1U << 16U;
  std::string bytes;
  while (bytes.size() < size) {
    const std::size_t have = bytes.size();
    const std::size_t step = std::min(size - have, std::max(first_step, have));
    bytes.resize(have + step);
    const std::size_t got = read(bytes.data() + have, step);
    bytes.resize(have + got);
    if (got < step) break;
  }
  return bytes;
}

File::File(const fs::path& path, int flags, ExitCode blame, fs::path shown_as)
    : path_(std::move(shown_as)), blame_(blame), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(flags == O_RDONLY ? "read" : "write");
}

File File::to_read(const fs::path& path, ExitCode blame) { return {path, O_RDONLY, blame, path}; }
File File::to_append(const fs::path& path) { return {path, O_RDWR | O_CREAT | O_APPEND, ExitCode::environment, path}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), blame_(other.blame_), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::fail(std::string_view action) const { fail_on(blame_, path_, action, {errno, std::generic_category()}); }

std::size_t File::read(char* out, std::size_t size) {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t got = ::read(descriptor_, out + done, size - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("read");
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  return done;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(descriptor_, bytes.data(), bytes.size());
    if (put < 0 && errno != EINTR) fail("write");
    if (put > 0) bytes.remove_prefix(static_cast<std::size_t>(put));
  }
}

std::int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("examine");
  return status.st_size;
}

void File::truncate(std::int64_t size) {
  if (::ftruncate(descriptor_, size) != 0) fail("shorten");
}

void File::sync() const {
  // EINVAL: this file system cannot sync this kind of file, typically a folder.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail("write");
}

bool File::try_lock() const {
  // Some cluster file systems have no locks. Training there unguarded beats not training.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(path),
      fragment_(fragment_for(path)),
      file_(fragment_, O_WRONLY | O_CREAT | O_EXCL, ExitCode::environment, path) {}

AtomicFile::~AtomicFile() { ::unlink(fragment_.c_str()); }

void AtomicFile::rewind() {
  if (::lseek(file_.descriptor_, 0, SEEK_SET) != 0) file_.fail("write");
}

void AtomicFile::commit() {
  file_.sync();
  rename_durably(fragment_, path_);
}

ScratchFile::~ScratchFile() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path name_behind_fragment(const fs::path& path) {
  const std::string name = path.filename().stem().stem();
  if (path.extension() != fragment_suffix || !name.starts_with('.')) return {};
  return path.parent_path() / name.substr(1);
}

void remove_fragments_of(const fs::path& path) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path.parent_path(), ignored)) {
    if (name_behind_fragment(entry) == path) fs::remove(entry, ignored);
  }
}

File wait_for_lock(const fs::path& path, std::string_view work) {
  make_folder(folder_of(path));
  File lock = File::to_append(path);
  for (int tries = 0; !lock.try_lock(); ++tries) {
    if (tries == 20) log::info("waiting for another process to finish ", work);
    throw_if_stop_requested();
    note_activity();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return lock;
}

std::string read_file(const fs::path& path) { return File::to_read(path, ExitCode::bad_data).take(std::string::npos); }

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void replace_link(const fs::path& link, const fs::path& target) {
  const fs::path fragment = fragment_for(link);
  std::error_code error;
  const fs::path way = fs::relative(target, folder_of(link), error);
  if (!error) fs::create_symlink(way, fragment, error);
  if (error) {
    throw Error(ExitCode::environment, link, ": cannot make the link: ", error.message(),
                "; on a file system without links, set save_latest_filename=None");
  }
  rename_durably(fragment, link);
}

void make_folder(const fs::path& folder) {
  if (folder.empty()) return;  // That of a bare file name.
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_on(ExitCode::environment, folder, "make the folder", error);
}

void require_writable(const fs::path& folder) { AtomicFile(folder / "any-file").write("."); }

bool path_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

fs::path expand_home(std::string_view path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || (path != "~" && !path.starts_with("~/"))) return path;
  return cat(home, path.substr(1));
}

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

fs::path cache_folder() { return fs::path(variable_or("XDG_CACHE_HOME", expand_home("~/.cache"))) / "trainctl"; }

}  // namespace trainctl
