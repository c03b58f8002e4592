#include "io/files/zip.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>

#include "base/error.h"
#include "base/machine.h"
#include "base/mapped_file.h"

namespace trainctl {

namespace {

/// libarchive gives names in the locale's encoding, and in the C locale cannot give all.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(own_)) {}
  Utf8Locale(Utf8Locale&&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (own_ != nullptr) freelocale(own_);
  }

 private:
  locale_t own_;
  locale_t before_;
};

/// libarchive compares a member's checksum at its end, which an empty block may precede.
bool ends_well(archive* reader) {
  const void* block = nullptr;
  std::size_t length = 0;
  la_int64_t offset = 0;
  int status = ARCHIVE_OK;
  while (status == ARCHIVE_OK && length == 0) status = archive_read_data_block(reader, &block, &length, &offset);
  return status == ARCHIVE_EOF;
}

}  // namespace

Zip::Zip(std::string_view bytes, const std::string& name, Stored stored) {
  const Utf8Locale locale;
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* reader = owner.get();
  const auto require = [&](bool holds) {
    if (!holds) throw Error(ExitCode::bad_data, name, ": the archive is truncated or damaged; save or copy it again");
  };
  archive_read_support_format_zip_seekable(reader);
  require(archive_read_open_memory(reader, bytes.data(), bytes.size()) == ARCHIVE_OK);

  archive_entry* entry = nullptr;
  double unpacked_bytes = 0;
  for (int status = 0; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    require((status == ARCHIVE_OK || status == ARCHIVE_WARN) && archive_entry_pathname(entry) != nullptr);
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    const auto size = static_cast<std::size_t>(archive_entry_size(entry));
    std::string_view& member = members_[archive_entry_pathname(entry)];

    // The first block of a stored member is the whole of it, in place.
    const void* block = nullptr;
    std::size_t length = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(reader, &block, &length, &offset);
    const auto* first = static_cast<const char*>(block);
    if (status == ARCHIVE_OK && length == size && std::less_equal{}(bytes.data(), first) &&
        std::less{}(first, bytes.data() + bytes.size())) {
      member = {first, length};
      require(stored == Stored::untouched || ends_well(reader));
      finish_reading(member);
      continue;
    }
    // Members may overlap, so it is their sum that must be plausible.
    constexpr double best_deflate_ratio = 1032;
    unpacked_bytes += static_cast<double>(size);
    require(unpacked_bytes <= best_deflate_ratio * static_cast<double>(bytes.size()));
    require_memory(unpacked_bytes, cat("unpacking ", name), "save it without compression");
    std::string& contents = unpacked_.emplace_back();
    contents.reserve(size);
    for (; status == ARCHIVE_OK; status = archive_read_data_block(reader, &block, &length, &offset)) {
      require(length <= size - contents.size());
      if (length > 0) contents.append(static_cast<const char*>(block), length);
    }
    require(status == ARCHIVE_EOF);
    member = contents;
  }
}

std::optional<std::string_view> Zip::in_top_folder(const std::string& path) const {
  if (members_.empty()) return std::nullopt;
  const std::string& any = members_.begin()->first;
  const auto member = members_.find(any.substr(0, any.find('/') + 1) + path);
  return member == members_.end() ? std::nullopt : std::optional(member->second);
}

}  // namespace trainctl
