#pragma once

#include <atomic>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "remote/transfer.h"

namespace trainctl {

bool is_http_url(std::string_view text);

/// `url` without a user name, password or query, any of which may be a secret.
std::string without_credentials(std::string_view url);

struct HttpRequest {
  std::string url;
  std::string token;  ///< It goes only to the scheme, host and port of `url`, whatever the redirects.
  std::int64_t first_byte = 0;
  std::string user;  ///< With `password`, in place of a token.
  std::string password;
};

struct HttpAnswer {
  long status = 0;
  std::string body;
};

struct HttpHeaders {
  long status = 0;
  std::map<std::string, std::string> values;  ///< By their names in lower case.
  std::string redirect;                       ///< The whole address that a 3xx answer points to.

  std::string value(const std::string& name) const { return values.contains(name) ? values.at(name) : ""; }
};

/// How often huggingface_hub repeats a request.
inline constexpr std::int64_t usual_http_retries = 5;

/// Whether asking again may give another answer.
inline bool is_transient_status(long status) { return status >= 500 || status == 408 || status == 429; }

/// One HEAD request. Throws TransientFailure if no answer comes.
HttpHeaders fetch_headers(const HttpRequest& request);

/// One attempt at the contents. False, with nothing written, if the server cannot start at `first_byte`.
bool fetch_contents(const HttpRequest& request, ByteSink& sink, DownloadBar& bar, const DownloadOptions& options);

/// One POST of `body`, or a GET if that is empty. It follows no redirect. Throws TransientFailure if no answer comes in
/// 20 seconds, or once `is_cancelled` is set.
HttpAnswer exchange_json(const HttpRequest& request, const std::string& body, const std::atomic<bool>& is_cancelled);

std::string url_escaped(std::string_view text);

/// Fetches `url` into `path`, whole or not at all. A broken download is continued. `options.retries` is for a server
/// that cannot be reached at all. Unless `md5s` is empty, the file must have one of those checksums.
void download(const std::string& url, const fs::path& path, const DownloadOptions& options,
              std::span<const std::string_view> md5s = {});

}  // namespace trainctl
