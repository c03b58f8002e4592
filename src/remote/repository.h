#pragma once

#include <mutex>
#include <optional>

#include "remote/hub_cache.h"

namespace trainctl {

/// What stands in for the usual cache and token.
struct HubAccess {
  std::optional<fs::path> cache_folder;
  std::optional<std::string> token;
};

/// Whether it has the form `name` or `owner/name`.
bool is_hub_id(const std::string& id);

/// The files of a model or a data set: a folder, or a repository on the Hugging Face Hub, all from one commit.
class Repository {
 public:
  enum class Type : std::uint8_t { model, dataset };

  /// `name` is a folder, or a Hub id with an optional `@revision`. One name gives one object for the whole process.
  static Repository& open(const std::string& name, Type type = Type::model);

  /// The folder that holds the Hub id `id` inside the cache.
  static std::string cache_name(std::string_view id, Type type);

  Repository(std::string name, Type type, HubAccess access = {});

  const std::string& name() const { return name_; }
  /// The commit that the files found so far come from; empty for a folder.
  const std::string& commit() const { return commit_; }

  /// The file on this machine, downloaded if need be. Nothing if there is no such file.
  std::optional<fs::path> find(const std::string& file, std::int64_t retries = usual_http_retries);

  /// The same for a file that must be there.
  fs::path get(const std::string& file, std::int64_t retries = usual_http_retries);

  /// For when `find` gave nothing for the files that `what` describes.
  [[noreturn]] void report_missing(std::string_view what) const;

 private:
  std::optional<fs::path> ask_hub(const std::string& file, std::int64_t retries);
  /// Nothing if the Hub cannot be reached.
  std::optional<HttpHeaders> headers_of(HttpRequest& request, std::int64_t retries);
  /// Whether the cache's copy may stand in. Once the Hub has named a commit, all files must come from that one.
  bool can_fall_back(const std::string& file) const;
  /// Throws for a refusal, unless the cache has the file. Then it returns false.
  bool has_access(const HttpHeaders& headers, const std::string& file);

  std::string name_;
  std::string address_;
  std::optional<std::string> token_;
  std::string revision_ = "main";
  std::optional<HubCache> cache_;  ///< Empty for a folder.
  std::string commit_;
  std::string why_offline_;
  bool has_answered_ = false;
  std::mutex mutex_;
};

}  // namespace trainctl
