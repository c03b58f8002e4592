#pragma once

#include <optional>

#include "base/files.h"
#include "remote/http.h"

namespace trainctl {

/// What the Hub says of a file.
struct HubFile {
  std::string name;
  std::string commit;
  std::string etag;  ///< The SHA-256 of a large file, or Git's SHA-1 of a small one.
  std::optional<std::int64_t> size;
};

/// Where `hf auth login` keeps the token.
fs::path hub_token_file();

bool is_commit_hash(std::string_view text);

/// One repository's part of the cache that Hugging Face's own libraries use.
class HubCache {
 public:
  /// `folder_name` is like `models--google-bert--bert-base-uncased`.
  explicit HubCache(const std::string& folder_name, const std::optional<fs::path>& root = std::nullopt);

  /// The commit that a branch or tag was last seen at; empty if it never was.
  std::string commit_of(const std::string& revision) const;
  void note_commit(const std::string& revision, const std::string& commit) const;

  fs::path place_of(const std::string& commit, const std::string& name) const {
    return folder_ / "snapshots" / commit / name;
  }

  bool is_known_absent(const std::string& commit, const std::string& name) const {
    return path_exists(folder_ / ".no_exist" / commit / name);
  }
  void note_absent(const std::string& commit, const std::string& name) const;

  /// Puts the file in its place, once it is whole and verified. It continues a download that was cut short.
  void fetch(const HubFile& file, const HttpRequest& request, const DownloadOptions& options) const;

 private:
  fs::path folder_;
};

}  // namespace trainctl
