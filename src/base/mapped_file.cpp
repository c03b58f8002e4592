#include "base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <system_error>

namespace trainctl {

/// The signal handler walks the list of these without a lock, so they are used again and never freed.
struct MappedFile::Watch {
  std::atomic<char*> start = nullptr;  ///< Null while it is free.
  std::atomic<std::size_t> size = 0;
  fs::path path;
  struct stat status{};
  Watch* next = nullptr;
};

namespace {

using Watch = MappedFile::Watch;

std::mutex watches_mutex;
std::atomic<Watch*> watches = nullptr;
std::atomic<Watch*> first_changed = nullptr;
const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

void note_change(Watch* watch) {
  Watch* none = nullptr;
  first_changed.compare_exchange_strong(none, watch);
}

/// Touching a page beyond a file's end raises SIGBUS. Zeros take the page's place, so that the reader can finish and
/// the run can save.
void cover_lost_page(int number, siginfo_t* signal, void* /*context*/) {
  const char* address = static_cast<const char*>(signal->si_addr);
  for (Watch* watch = watches; watch != nullptr; watch = watch->next) {
    char* start = watch->start;
    if (start == nullptr || address < start || address >= start + watch->size) continue;
    const std::size_t offset = static_cast<std::size_t>(address - start) / page_size * page_size;
    note_change(watch);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (::mmap(start + offset, watch->size - offset, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  (void)std::signal(number, SIG_DFL);
  (void)std::raise(number);
}

Watch* free_watch() {
  for (Watch* watch = watches; watch != nullptr; watch = watch->next) {
    if (watch->start == nullptr && watch != first_changed) return watch;
  }
  if (watches == nullptr) {
    struct sigaction action{};
    action.sa_sigaction = cover_lost_page;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, nullptr);
  }
  watches = new Watch{.next = watches};
  return watches;
}

/// A file that has been removed, or replaced by another, lives on in its mapping.
bool has_changed(const Watch& watch) {
  const struct stat& before = watch.status;
  struct stat now{};
  if (::stat(watch.path.c_str(), &now) != 0 || now.st_ino != before.st_ino || now.st_dev != before.st_dev) return false;
  return now.st_size != before.st_size || now.st_mtim.tv_sec != before.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != before.st_mtim.tv_nsec;
}

Error written_to(const Watch& watch) {
  return Error(ExitCode::bad_data, watch.path,
               ": was written to while it was being read; put it back and continue with --resume, and write new data "
               "under another name");
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  File file = File::to_read(path, ExitCode::bad_data);
  if (file.take(1).empty()) return;
  struct stat status{};
  ::fstat(file.descriptor_, &status);
  size_ = static_cast<std::size_t>(status.st_size);
  start_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor_, 0);
  if (start_ == MAP_FAILED) {
    throw Error(ExitCode::bad_data, path, ": cannot map it into memory: ", std::generic_category().message(errno),
                "; name a regular file");
  }
  const std::scoped_lock lock(watches_mutex);
  watch_ = free_watch();
  watch_->path = path;
  watch_->status = status;
  watch_->size = size_;
  watch_->start = static_cast<char*>(start_);
}

MappedFile::~MappedFile() {
  if (start_ == nullptr) return;
  const std::scoped_lock lock(watches_mutex);
  watch_->start = nullptr;
  ::munmap(start_, size_);
}

void MappedFile::release() const {
  if (start_ != nullptr) ::madvise(start_, size_, MADV_DONTNEED);
}

void require_mapped_files_unchanged() {
  constexpr int most_at_a_time = 16;  // Data of a thousand files takes turns.
  static Watch* next = nullptr;
  if (watches == nullptr) return;
  const std::scoped_lock lock(watches_mutex);
  if (next == nullptr) next = watches;
  for (int seen = 0; next != nullptr && seen < most_at_a_time; next = next->next, ++seen) {
    if (next->start != nullptr && has_changed(*next)) note_change(next);
  }
  if (const Watch* changed = first_changed) throw written_to(*changed);
}

void finish_reading(std::string_view bytes) {
  // A page fault may map its neighbours too, up to a huge page.
  constexpr std::size_t reach = 2 << 20;
  const std::scoped_lock lock(watches_mutex);
  for (Watch* watch = watches; watch != nullptr; watch = watch->next) {
    char* start = watch->start;
    if (start == nullptr || bytes.data() < start || bytes.data() >= start + watch->size) continue;
    if (watch == first_changed || has_changed(*watch)) throw written_to(*watch);
    const auto offset = static_cast<std::size_t>(bytes.data() - start);
    const std::size_t begin = (offset - std::min(offset, reach)) / page_size * page_size;
    const std::size_t end = std::min<std::size_t>(offset + bytes.size() + reach, watch->size);
    ::madvise(start + begin, end - begin, MADV_DONTNEED);
  }
}

}  // namespace trainctl
