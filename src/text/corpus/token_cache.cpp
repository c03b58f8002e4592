#include "text/corpus/token_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <random>
#include <set>

#include "base/log.h"
#include "remote/confinement.h"

namespace trainctl {
namespace {

/// The files that belong to one corpus.
struct Entry {
  fs::path stem;

  fs::path tokens() const { return cat(stem, ".tokens"); }
  fs::path warnings() const { return cat(stem, ".warnings"); }
  fs::path lock() const { return cat(stem, ".lock"); }
  /// Their paths, each followed by a zero byte. Its time is that of the entry's last use.
  fs::path sources() const { return cat(stem, ".sources"); }

  bool has_its_sources() const {
    std::ifstream list(sources());
    if (!list) return false;
    for (std::string source; std::getline(list, source, '\0');) {
      if (!path_exists(source)) return false;
    }
    return true;
  }

  /// Unless it is being written. A process that has it mapped goes on reading it.
  void remove() const {
    const File guard = File::to_append(lock());
    if (!guard.try_lock()) return;
    remove_fragments_of(tokens());
    std::error_code ignored;
    for (const fs::path& file : {tokens(), warnings(), sources(), lock()}) fs::remove(file, ignored);
  }
};

std::vector<Entry> entries_in(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code ignored;
  for (const auto& file : fs::directory_iterator(folder, ignored)) {
    if (file.path().extension() == ".lock") entries.push_back({fs::path(file).replace_extension()});
  }
  return entries;
}

/// Removes the entries that were used longest ago until the cache takes at most a tenth of its disk.
void bound_size(const fs::path& folder, const std::set<fs::path>& in_use) {
  std::error_code absent;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> by_age;
  std::uintmax_t total = 0;
  for (const Entry& entry : entries_in(folder)) {
    const std::uintmax_t size = fs::file_size(entry.tokens(), absent);
    if (absent) continue;
    total += size;
    if (!in_use.contains(entry.stem)) {
      by_age.emplace_back(fs::last_write_time(entry.sources(), absent), size, entry.stem);
    }
  }
  std::ranges::sort(by_age);
  const std::uintmax_t most = fs::space(folder, absent).capacity / 10;
  for (const auto& [used, size, stem] : by_age) {
    if (total <= most) break;
    Entry{stem}.remove();
    total -= size;
  }
}

/// Text that its owner has deleted must not live on as tokens.
void remove_orphans(const fs::path& folder) {
  for (const Entry& entry : entries_in(folder)) {
    if (!entry.has_its_sources()) entry.remove();
  }
}

void tidy_up(const Entry& used, bool has_grown) {
  static std::mutex mutex;
  static std::set<fs::path> in_use;
  const std::scoped_lock lock(mutex);
  std::error_code read_only;
  fs::last_write_time(used.sources(), fs::file_time_type::clock::now(), read_only);
  if (read_only) return;
  if (in_use.empty()) remove_orphans(used.stem.parent_path());
  in_use.insert(used.stem);
  if (has_grown) bound_size(used.stem.parent_path(), in_use);
}

/// The time of the last change of status cannot be set back, as that of the contents can.
std::uint64_t stamp_of(std::span<const fs::path> sources) {
  std::string facts;
  for (const fs::path& source : sources) {
    struct stat status{};
    ::stat(source.c_str(), &status);
    facts +=
        cat(status.st_size, ' ', status.st_ctim.tv_sec, ' ', status.st_ctim.tv_nsec, ' ', status.st_mtim.tv_sec, '\n');
  }
  return xxh3_bits(facts);
}

void make_private_folder(const fs::path& folder) {
  make_folder(folder);
  fs::permissions(folder, fs::perms::owner_all);
}

std::shared_ptr<const TokenFile> write_entry(const Entry& entry, std::int64_t width, std::uint64_t stamp,
                                             const std::function<void(TokenWriter&)>& fill) {
  remove_fragments_of(entry.tokens());
  TokenWriter writer(entry.tokens(), width);
  fill(writer);
  write_file(entry.warnings(), join(writer.warnings, "\n"));
  writer.commit(stamp);
  std::error_code absent;
  fs::permissions(entry.tokens(), fs::perms::owner_read | fs::perms::owner_write, absent);
  if (auto tokens = TokenFile::if_current(entry.tokens(), width, stamp)) return tokens;
  throw Error(ExitCode::environment, entry.tokens(),
              ": was removed as soon as it was written; set XDG_CACHE_HOME to a folder that lasts");
}

}  // namespace

std::shared_ptr<const TokenFile> cached_tokens(std::span<const fs::path> sources, const std::string& recipe,
                                               std::int64_t vocabulary, const std::function<void(TokenWriter&)>& fill) {
  constexpr int layout_version = 2;
  std::string paths;
  for (const fs::path& source : sources) paths += cat(fs::weakly_canonical(source), '\0');
  Entry entry{cache_folder() / "tokens" / xxh3(cat(layout_version, recipe, '\0', paths))};
  const std::int64_t width = vocabulary <= 0x10000 ? 2 : 4;
  const std::uint64_t stamp = stamp_of(sources);

  std::shared_ptr<const TokenFile> tokens = TokenFile::if_current(entry.tokens(), width, stamp);
  const bool is_new = !tokens;
  std::optional<ScratchFile> scratch;  // The mapping outlives the file.
  if (is_new && is_data_confined()) {
    scratch.emplace(fs::temp_directory_path() / ("trainctl-tokens-" + hex(std::random_device{}())));
    entry.stem = scratch->path() / "text";
  }
  if (is_new) {
    make_private_folder(entry.stem.parent_path());
    write_file(entry.sources(), paths);
    const File lock = wait_for_lock(entry.lock(), cat("tokenising ", sources[0]));
    tokens = TokenFile::if_current(entry.tokens(), width, stamp);
    if (!tokens) tokens = write_entry(entry, width, stamp, fill);
  }
  if (const std::string kept = path_exists(entry.warnings()) ? read_file(entry.warnings()) : ""; !kept.empty()) {
    log::warning(kept);
  }
  if (!is_data_confined()) tidy_up(entry, is_new);
  return tokens;
}

}  // namespace trainctl
