#include "remote/hub_cache.h"

#include <cstdlib>

#include "base/log.h"
#include "io/files/digest.h"
#include "remote/download_retries.h"

namespace trainctl {
namespace {

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// As in Python, `~`, `$NAME` and `${NAME}` are filled in, and a name that is not set stays.
fs::path expanded(const std::string& path) {
  std::vector<std::string> parts = split(expand_home(path).native(), "$");
  for (std::string& part : std::span(parts).subspan(1)) {
    const bool is_braced = part.starts_with('{') && part.find('}') != std::string::npos;
    const auto ends_name = [](unsigned char character) { return std::isalnum(character) == 0 && character != '_'; };
    const std::string name = is_braced ? part.substr(1, part.find('}') - 1)
                                       : std::string(part.begin(), std::ranges::find_if(part, ends_name));
    const std::size_t written_size = name.size() + (is_braced ? 2 : 0);
    const char* value = std::getenv(name.c_str());
    part = value == nullptr ? cat('$', part) : cat(value, part.substr(written_size));
  }
  return join(parts, "");
}

std::string hub_home() { return variable_or("HF_HOME", cache_folder().parent_path() / "huggingface"); }

fs::path cache_root() {
  return expanded(variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", hub_home() + "/hub")));
}

/// A cache that cannot be written still serves what it has.
void write_if_possible(const fs::path& path, std::string_view text) {
  try {
    write_file(path, text);
  } catch (const Error& error) {
    log::debug(error.what());
  }
}

bool matches(const fs::path& path, const HubFile& expected) {
  File file = File::to_read(path, ExitCode::environment);
  if (expected.size && file.size() != expected.size) return false;
  const bool is_git_blob = is_hex(expected.etag, 40);
  if (!is_git_blob && !is_hex(expected.etag, 64)) {
    log::warning(expected.name, ": the server gives no checksum for it, so only its size is checked");
    return true;
  }
  Digest digest(is_git_blob ? "SHA1" : "SHA256");
  if (is_git_blob) digest.add(cat("blob ", file.size(), '\0'));
  for (std::string block; !(block = file.take(1U << 20U)).empty();) digest.add(block);
  return digest.finish() == expected.etag;
}

fs::path part_of(const fs::path& blob) { return cat(blob, ".incomplete"); }

void download_blob(const HubFile& file, HttpRequest request, const fs::path& blob, const DownloadOptions& options) {
  const fs::path part_path = part_of(blob);
  make_folder(blob.parent_path());
  File part = File::to_append(part_path);
  DownloadBar bar(file.name, options);
  request.first_byte = part.size() <= file.size.value_or(0) ? part.size() : 0;
  // A run that was killed while it verified the file has left all of it.
  const bool is_whole = request.first_byte > 0 && request.first_byte == file.size;
  if (!is_whole && (request.first_byte == 0 || !fetch_contents(request, part, bar, options))) {
    request.first_byte = 0;
    part.truncate(0);
    fetch_contents(request, part, bar, options);
  }
  const std::string place = without_credentials(request.url);
  if (part.size() < file.size.value_or(0)) throw TransientFailure(place, ": the download was cut short");
  if (!matches(part_path, file)) {
    fs::remove(part_path);
    if (request.first_byte > 0) throw TransientFailure(place, ": the part that was kept is damaged");
    throw Error(ExitCode::bad_data, place,
                ": the download does not match the Hub's checksum, and was discarded; try again");
  }
  part.sync();
  fs::rename(part_path, blob);
}

}  // namespace

fs::path hub_token_file() { return expanded(variable_or("HF_TOKEN_PATH", hub_home() + "/token")); }

bool is_commit_hash(std::string_view text) { return is_hex(text, 40); }

HubCache::HubCache(const std::string& folder_name, const std::optional<fs::path>& root)
    : folder_((root ? *root : cache_root()) / folder_name) {}

std::string HubCache::commit_of(const std::string& revision) const {
  const fs::path note = folder_ / "refs" / revision;
  std::error_code ignored;
  const std::string commit = fs::is_regular_file(note, ignored) ? std::string(trim(read_file(note))) : revision;
  return is_commit_hash(commit) ? commit : "";
}

void HubCache::note_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_if_possible(folder_ / "refs" / revision, commit);
}

void HubCache::note_absent(const std::string& commit, const std::string& name) const {
  write_if_possible(folder_ / ".no_exist" / commit / name, "");
}

void HubCache::fetch(const HubFile& file, const HttpRequest& request, const DownloadOptions& options) const {
  // An ETag that is no checksum could be anything, and need not differ between files.
  const std::string blob_name =
      is_hex(file.etag, 40) || is_hex(file.etag, 64) ? file.etag : xxh3(cat(file.commit, file.name, file.etag));
  const fs::path blob = folder_ / "blobs" / blob_name;
  const fs::path place = place_of(file.commit, file.name);
  const File lock = wait_for_lock(folder_.parent_path() / ".locks" / folder_.filename() / (blob_name + ".lock"),
                                  "downloading " + file.name);
  if (path_exists(place)) return;
  if (!path_exists(blob)) {
    if (file.size > 10'000'000) {
      log::info("downloading ", without_credentials(request.url), " (", with_commas(*file.size / 1'000'000), " MB)");
    }
    const auto progress = [&] {
      return path_exists(part_of(blob)) ? static_cast<std::int64_t>(fs::file_size(part_of(blob))) : 0;
    };
    with_download_retries({.retries = options.retries, .progress = progress},
                          [&] { download_blob(file, request, blob, options); });
  }
  make_folder(place.parent_path());
  // A blob may be a link into a store that repositories share. Python counts who uses it by such links, so the
  // snapshot must not point past it.
  std::error_code no_link;
  fs::remove(place, no_link);
  fs::create_symlink(blob.lexically_relative(place.parent_path()), place, no_link);
  if (no_link) fs::rename(blob, place);
}

}  // namespace trainctl
