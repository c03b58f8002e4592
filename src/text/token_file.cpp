#include "text/token_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/log.h"
#include "io/confinement.h"
#include "io/digest.h"

namespace trainctl {
namespace {

/// A cache file holds the ids, then the records, then this.
struct Footer {
  std::int64_t tokens;
  std::int64_t records;
  std::uint64_t stamp;
};

template <class T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <class T>
T value_at(std::string_view bytes, std::int64_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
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
  return std::stoull(xxh3(facts), nullptr, 16);
}

}  // namespace

void TokenWriter::write(std::span<const TokenId> ids) {
  tokens_ += std::ssize(ids);
  const std::vector<std::uint16_t> narrow(ids.begin(), width_ == 2 ? ids.end() : ids.begin());
  file_.write(width_ == 2 ? bytes_of(std::span(narrow)) : bytes_of(ids));
}

void TokenWriter::add_record(TokenRecord record) {
  record.begin += tokens_;
  records_.push_back(record);
}

void TokenWriter::commit(std::uint64_t stamp) {
  const Footer footer{tokens_, std::ssize(records_), stamp};
  while (!records_.empty()) {
    const auto end = records_.begin() + std::min<std::ptrdiff_t>(std::ssize(records_), 1 << 16);
    const std::vector<TokenRecord> some(records_.begin(), end);
    file_.write(bytes_of(std::span(some)));
    records_.erase(records_.begin(), end);
  }
  file_.write(bytes_of(std::span(&footer, 1)));
  file_.commit();
}

TokenFile::TokenFile(const fs::path& path, std::int64_t width)
    : path_(path), file_(path), width_(width), size_(std::ssize(file_.bytes()) / width) {}

std::shared_ptr<const TokenFile> TokenFile::if_current(const fs::path& path, std::int64_t width, std::uint64_t stamp) {
  if (!path_exists(path)) return nullptr;
  const auto tokens = std::make_shared<TokenFile>(path, width);
  const std::string_view bytes = tokens->file_.bytes();
  const std::int64_t body = std::ssize(bytes) - std::int64_t{sizeof(Footer)};
  if (body < 0) return nullptr;
  const auto footer = value_at<Footer>(bytes, body);
  if (footer.stamp != stamp || (footer.tokens * width) + (footer.records * std::int64_t{sizeof(TokenRecord)}) != body) {
    return nullptr;
  }
  tokens->size_ = footer.tokens;
  tokens->records_ = footer.records;
  return tokens;
}

std::shared_ptr<const TokenFile> TokenFile::cached(std::span<const fs::path> sources, const std::string& recipe,
                                                   std::int64_t vocabulary,
                                                   const std::function<void(TokenWriter&)>& fill) {
  constexpr int layout_version = 1;
  std::string identity = cat(layout_version, recipe);
  for (const fs::path& source : sources) identity += cat('\n', fs::weakly_canonical(source));
  const fs::path path = cache_folder() / "tokens" / (xxh3(identity) + ".tokens");
  const std::int64_t width = vocabulary <= 0x10000 ? 2 : 4;
  const std::uint64_t stamp = stamp_of(sources);
  const fs::path warnings = fs::path(path).replace_extension(".warnings");
  std::shared_ptr<const TokenFile> tokens = if_current(path, width, stamp);
  if (!tokens && is_data_confined()) {
    // The mapping outlives the file.
    const ScratchFile folder(fs::temp_directory_path() / ("trainctl-tokens-" + hex(std::random_device{}())));
    make_folder(folder.path());
    fs::permissions(folder.path(), fs::perms::owner_all);
    TokenWriter writer(folder.path() / "tokens", width);
    fill(writer);
    writer.commit(stamp);
    for (const std::string& warning : writer.warnings) log::warning(warning);
    tokens = if_current(folder.path() / "tokens", width, stamp);
    if (tokens) return tokens;
  } else if (!tokens) {
    const File lock = wait_for_lock(fs::path(path).replace_extension(".lock"), cat("tokenising ", sources[0]));
    if (!if_current(path, width, stamp)) {
      remove_fragments_of(path);
      TokenWriter writer(path, width);
      fill(writer);
      write_file(warnings, join(writer.warnings, "\n"));
      writer.commit(stamp);
    }
    tokens = if_current(path, width, stamp);
  }
  if (!tokens) {
    throw Error(ExitCode::surroundings, path,
                ": was removed as soon as it was written; set XDG_CACHE_HOME to a folder that lasts");
  }
  if (const std::string kept = path_exists(warnings) ? read_file(warnings) : ""; !kept.empty()) log::warning(kept);
  return tokens;
}

TokenIds TokenFile::read(std::int64_t begin, std::int64_t count) const {
  if (begin < 0 || count < 0 || begin + count > size_) {
    throw Error(ExitCode::bad_data, path_, ": is damaged; delete it");
  }
  TokenIds ids(static_cast<std::size_t>(count));
  for (TokenId& id : ids) {
    const std::int64_t offset = width_ * begin++;
    id = width_ == 2 ? value_at<std::uint16_t>(file_.bytes(), offset) : value_at<TokenId>(file_.bytes(), offset);
  }
  return ids;
}

std::int64_t TokenFile::largest_id() const {
  constexpr std::int64_t step = 1 << 21;
  std::uint32_t largest = 0;
  for (std::int64_t begin = 0; begin < size_; begin += step) {
    for (const TokenId id : read(begin, std::min(step, size_ - begin))) {
      largest = std::max(largest, static_cast<std::uint32_t>(id));
    }
    release();
  }
  return largest;
}

TokenRecord TokenFile::record(std::int64_t index) const {
  return value_at<TokenRecord>(file_.bytes(), (size_ * width_) + (index * std::int64_t{sizeof(TokenRecord)}));
}

void TokenFile::release() const {
  constexpr std::size_t small_file = 32U << 20U;
  if (file_.bytes().size() > small_file) file_.release();
}

}  // namespace trainctl
