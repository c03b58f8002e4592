#include "remote/repository.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "base/log.h"
#include "remote/download_retries.h"

namespace trainctl {
namespace {

bool is_switched_on(const char* variable) {
  const std::string value = lower(variable_or(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string endpoint() {
  std::string address = variable_or("HF_ENDPOINT", "https://huggingface.co");
  while (address.ends_with('/')) address.pop_back();
  if (!is_http_url(address)) {
    throw Error(ExitCode::environment, "HF_ENDPOINT: is not an http or https address; correct it");
  }
  return address;
}

std::string access_token() {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = variable_or("HF_TOKEN", variable_or("HUGGING_FACE_HUB_TOKEN"));
  const fs::path file = hub_token_file();
  if (token.empty() && path_exists(file)) token = read_file(file);
  std::erase_if(token, [](unsigned char character) { return character <= ' '; });
  return token;
}

bool is_unreserved(unsigned char character) {
  return std::isalnum(character) != 0 || character == '-' || character == '_' || character == '.';
}

bool stays_inside(const std::string& path) {
  return std::ranges::none_of(split(path, "/"),
                              [](const std::string& part) { return part.empty() || part == "." || part == ".."; });
}

std::string origin_of(const std::string& url) { return url.substr(0, url.find('/', url.find("//") + 2)); }

std::optional<std::int64_t> leading_number(std::string_view text) {
  std::int64_t number = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return is_number ? std::optional(number) : std::nullopt;
}

HubFile described_by(const HttpHeaders& headers, const std::string& name, const std::string& commit) {
  const bool is_linked = headers.values.contains("x-linked-etag");
  const std::string etag = headers.value(is_linked ? "x-linked-etag" : "etag");
  HubFile file{.name = name, .commit = commit, .etag = replace_all(replace_all(etag, "W/", ""), "\"", "")};
  std::string size = headers.value("x-linked-size");
  if (size.empty() && headers.redirect.empty()) size = headers.value("content-length");
  file.size = leading_number(size);
  return file;
}

}  // namespace

bool is_hub_id(const std::string& id) {
  const std::vector<std::string> parts = split(id, "/");
  // In the cache, `--` stands for the slash.
  return parts.size() <= 2 && id.find("--") == std::string::npos &&
         std::ranges::all_of(parts, [](const std::string& part) {
           return !part.empty() && part[0] != '.' && std::ranges::all_of(part, is_unreserved);
         });
}

Repository& Repository::open(const std::string& name, Type type) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, Type>, Repository> known;
  const std::scoped_lock lock(mutex);
  return known.try_emplace({name, type}, name, type).first->second;
}

std::string Repository::cache_name(std::string_view id, Type type) {
  return cat(type == Type::dataset ? "datasets--" : "models--", replace_all(id, "/", "--"));
}

Repository::Repository(std::string name, Type type, HubAccess access)
    : name_(std::move(name)), token_(std::move(access.token)) {
  if (std::error_code ignored; fs::is_directory(name_, ignored)) return;
  if (path_exists(name_)) throw Error(ExitCode::bad_data, name_, ": is a file; name the folder that holds it");
  const std::size_t at = name_.find('@');
  const std::string id = name_.substr(0, at);
  if (at != std::string::npos) revision_ = name_.substr(at + 1);
  if (!is_hub_id(id) || !stays_inside(revision_)) {
    throw Error(ExitCode::bad_data, without_credentials(name_),
                ": no such folder, and it is no Hub id like owner/name or owner/name@revision; check it");
  }
  address_ = cat(endpoint(), type == Type::dataset ? "/datasets/" : "/", id, "/resolve/");
  cache_.emplace(cache_name(id, type), access.cache_folder);
  if (is_commit_hash(revision_)) commit_ = revision_;
  const char* offline = variable_or("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  if (is_switched_on(offline)) why_offline_ = cat(offline, " is set; unset it");
}

std::optional<fs::path> Repository::find(const std::string& file, std::int64_t retries) {
  const auto if_there = [](const fs::path& path) { return path_exists(path) ? std::optional(path) : std::nullopt; };
  if (!stays_inside(file)) {
    throw Error(ExitCode::bad_data, name_, ": names the file ", in_quotes(file),
                ", which lies outside it; use another");
  }
  if (!cache_) return if_there(fs::path(name_) / file);

  const std::scoped_lock lock(mutex_);
  const bool is_settled =
      !commit_.empty() && (path_exists(cache_->place_of(commit_, file)) || cache_->is_known_absent(commit_, file));
  if (!is_settled && why_offline_.empty()) {
    std::optional<fs::path> fetched = ask_hub(file, retries);
    if (why_offline_.empty()) return fetched;
    // A file that the Hub failed to speak of must not pass for one that the model does not have.
    if (has_answered_) report_missing(file);
    if (commit_.empty() && can_fall_back(file)) {
      log::warning(name_, ": the Hub cannot be reached or does not give it out, so the cache's copy is used");
    }
  }
  if (commit_.empty()) commit_ = cache_->commit_of(revision_);
  return commit_.empty() ? std::nullopt : if_there(cache_->place_of(commit_, file));
}

fs::path Repository::get(const std::string& file, std::int64_t retries) {
  const std::optional<fs::path> path = find(file, retries);
  if (!path) report_missing(file);
  return *path;
}

void Repository::report_missing(std::string_view what) const {
  if (!cache_) throw Error(ExitCode::bad_data, name_, ": the folder has no ", what, "; name one that has");
  if (!why_offline_.empty()) {
    throw Error(ExitCode::environment, name_, ": is no folder, its ", what, " is not in the cache, and ", why_offline_,
                ", or name a folder");
  }
  throw Error(ExitCode::bad_data, name_, ": is no folder, and the Hub has no ", what,
              " under this name; check the name");
}

std::optional<fs::path> Repository::ask_hub(const std::string& file, std::int64_t retries) {
  const std::string revision = commit_.empty() ? url_escaped(revision_) : commit_;
  HttpRequest request{.url = cat(address_, revision, '/', replace_all(url_escaped(file), "%2F", "/")),
                      .token = token_ ? *token_ : access_token()};
  const std::optional<HttpHeaders> headers = headers_of(request, can_fall_back(file) ? 0 : retries);
  if (!headers || !has_access(*headers, file)) return std::nullopt;
  has_answered_ = true;

  const std::string commit = headers->value("x-repo-commit");
  if (commit_.empty() && is_commit_hash(commit)) {
    commit_ = commit;
    cache_->note_commit(revision_, commit_);
  }
  if (headers->status == 404) {
    if (is_commit_hash(commit)) cache_->note_absent(commit, file);
    return std::nullopt;
  }
  if (commit_.empty()) {
    throw Error(ExitCode::environment, without_credentials(request.url),
                ": the answer names no commit, so it is not the Hub's; check HF_ENDPOINT and any proxy");
  }
  fs::path place = cache_->place_of(commit_, file);
  try {
    if (!path_exists(place)) {
      cache_->fetch(described_by(*headers, file, commit_), request,
                    {.progress_bar = !is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS"), .retries = retries});
    }
  } catch (const TransientFailure& failure) {
    throw Error(ExitCode::environment, failure.what(), "; check the network, and run the command again to continue");
  }
  return place;
}

std::optional<HttpHeaders> Repository::headers_of(HttpRequest& request, std::int64_t retries) {
  std::optional<HttpHeaders> headers;
  const auto ask = [&] {
    try {
      headers = fetch_headers(request);
    } catch (const TransientFailure&) {
      throw;
    } catch (const Error& failure) {
      if (has_answered_ || failure.code() != ExitCode::environment) throw;
      why_offline_ = cat("the Hub cannot be reached (", failure.what(), "); check the network");
      return;
    }
    if (is_transient_status(headers->status)) throw BusyServer(without_credentials(request.url), *headers);
  };
  // Without a network there is nothing to wait for.
  const RetryPolicy policy{.retries = retries, .retries_if_unreachable = has_answered_ ? retries : 0};
  try {
    // A repository that was renamed redirects within the Hub. A file in storage is described first.
    for (int moves = 0; moves < 10; ++moves) {
      with_download_retries(policy, ask);
      if (!why_offline_.empty()) return std::nullopt;
      if (headers->redirect.empty() || headers->values.contains("x-linked-etag")) break;
      if (origin_of(headers->redirect) != origin_of(request.url)) {
        if (headers->values.contains("x-repo-commit")) break;
        request.token.clear();
      }
      request.url = headers->redirect;
    }
  } catch (const TransientFailure& failure) {
    why_offline_ = cat("the Hub cannot be reached (", failure.what(), "); check the network, or try again later");
    return std::nullopt;
  }
  return headers;
}

bool Repository::can_fall_back(const std::string& file) const {
  return !has_answered_ && path_exists(cache_->place_of(cache_->commit_of(revision_), file));
}

bool Repository::has_access(const HttpHeaders& headers, const std::string& file) {
  const std::string code = headers.value("x-error-code");
  const bool is_denied = headers.status == 401 || headers.status == 403;
  // Any other answer is a refusal, or comes from a proxy.
  const bool is_about_file =
      code == "RevisionNotFound" || code == "EntryNotFound" || (!is_denied && headers.values.contains("x-repo-commit"));
  if (!is_about_file && can_fall_back(file)) {
    why_offline_ =
        cat("the Hub does not give it out (", headers.status, "); set HF_TOKEN, check HF_ENDPOINT and any proxy");
    return false;
  }
  const auto refuse = [&](const auto&... message) { throw Error(ExitCode::bad_data, name_, ": ", message...); };
  if (code == "RevisionNotFound") {
    refuse("the Hub has no revision ", revision_, " of it; name a branch, a tag or a commit");
  }
  if (code == "GatedRepo") refuse("is gated; accept its terms on the Hub, and set HF_TOKEN");
  if (code == "RepoNotFound" || is_denied) {
    refuse("is no folder, and the Hub does not have it or does not give it out (", headers.status,
           "); check the name, or set HF_TOKEN");
  }
  if (headers.status >= 400 && headers.status != 404) {
    refuse("the Hub answered ", headers.status, "; check the name and HF_ENDPOINT");
  }
  return true;
}

}  // namespace trainctl
