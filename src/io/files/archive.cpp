#include "io/files/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>

namespace trainctl {
namespace {

struct Compression {
  std::string_view suffix;
  int filter;
};

// Composer's `.tar.lzma` is xz too.
constexpr std::array<Compression, 6> compressions = {{{".tar", ARCHIVE_FILTER_NONE},
                                                      {".tgz", ARCHIVE_FILTER_GZIP},
                                                      {".tar.gz", ARCHIVE_FILTER_GZIP},
                                                      {".tar.bz2", ARCHIVE_FILTER_BZIP2},
                                                      {".tar.lzma", ARCHIVE_FILTER_XZ},
                                                      {".tar.xz", ARCHIVE_FILTER_XZ}}};

std::string_view last_error(archive* handle) {
  const char* text = archive_error_string(handle);
  return text != nullptr ? text : "no reason given";
}

}  // namespace

std::string_view archive_suffix(std::string_view name) {
  const auto* found =
      std::ranges::find_if(compressions, [&](const Compression& kind) { return name.ends_with(kind.suffix); });
  return found == compressions.end() ? "" : found->suffix;
}

bool looks_like_archive(std::string_view start) {
  constexpr std::size_t tar_magic_offset = 257;
  constexpr std::array<std::string_view, 4> magics = {"\x1f\x8b\x08", "BZh", "\xfd\x37zXZ", "PK\x03\x04"};
  return std::ranges::any_of(magics, [&](std::string_view magic) { return start.starts_with(magic); }) ||
         (start.size() > tar_magic_offset && start.substr(tar_magic_offset).starts_with("ustar"));
}

ArchiveReader::ArchiveReader(fs::path path) : path_(std::move(path)), archive_(archive_read_new(), archive_read_free) {
  // Named one by one: "all filters" would include those that run outside programs.
  archive_read_support_filter_gzip(archive_.get());
  archive_read_support_filter_bzip2(archive_.get());
  archive_read_support_filter_xz(archive_.get());
  archive_read_support_format_tar(archive_.get());
  archive_read_support_format_zip(archive_.get());
  if (archive_read_open_filename(archive_.get(), path_.c_str(), 1U << 18U) != ARCHIVE_OK) fail();
}

std::optional<std::string> ArchiveReader::next() {
  for (;;) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return std::nullopt;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) fail();
    member_size_ = archive_entry_size(entry);
    const char* name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) == AE_IFREG && name != nullptr) return name;
  }
}

std::optional<ArchiveReader::Extent> ArchiveReader::extent() const {
  const bool is_plain = archive_filter_code(archive_.get(), 0) == ARCHIVE_FILTER_NONE &&
                        (archive_format(archive_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  return is_plain ? std::optional(Extent{archive_filter_bytes(archive_.get(), 0), member_size_}) : std::nullopt;
}

std::size_t ArchiveReader::read(char* out, std::size_t size) {
  std::size_t done = 0;
  while (done < size) {
    const la_ssize_t got = archive_read_data(archive_.get(), out + done, size - done);
    if (got < 0) fail();
    if (got == 0) break;
    done += static_cast<std::size_t>(got);
  }
  return done;
}

void ArchiveReader::fail() const {
  throw Error(ExitCode::bad_data, path_, ": the archive is truncated or damaged (", last_error(archive_.get()),
              "); copy or download it again");
}

ArchiveWriter::ArchiveWriter(ByteSink& sink, std::string_view suffix, const std::string& member, std::size_t size)
    : sink_(sink), archive_(archive_write_new(), archive_write_free) {
  // An exception must not cross libarchive's C frames, so it is kept and thrown again by `check`.
  const auto pass_on = [](archive* /*handle*/, void* context, const void* bytes, std::size_t count) -> la_ssize_t {
    auto* self = static_cast<ArchiveWriter*>(context);
    try {
      self->sink_.write({static_cast<const char*>(bytes), count});
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      self->sink_failure_ = std::current_exception();
      return -1;
    }
  };
  check(archive_write_add_filter(archive_.get(),
                                 std::ranges::find(compressions, suffix, &Compression::suffix)->filter) == ARCHIVE_OK);
  archive_write_set_format_pax_restricted(archive_.get());
  archive_write_set_bytes_in_last_block(archive_.get(), 1);
  check(archive_write_open(archive_.get(), this, nullptr, pass_on, nullptr) == ARCHIVE_OK);

  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), member.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644U);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  check(archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK);
}

// Without this, freeing an unfinished archive would pad the member out to its declared size.
ArchiveWriter::~ArchiveWriter() { archive_write_fail(archive_.get()); }

void ArchiveWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const la_ssize_t put = archive_write_data(archive_.get(), bytes.data(), bytes.size());
    check(put > 0);
    bytes.remove_prefix(static_cast<std::size_t>(put));
  }
}

void ArchiveWriter::finish() { check(archive_write_close(archive_.get()) == ARCHIVE_OK); }

void ArchiveWriter::check(bool succeeded) const {
  if (sink_failure_) std::rethrow_exception(sink_failure_);
  if (!succeeded) {
    throw Error(ExitCode::environment, "cannot write an archive: ", last_error(archive_.get()),
                "; save without the archive suffix");
  }
}

}  // namespace trainctl
