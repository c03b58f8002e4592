#include "io/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "io/digest.h"

namespace trainctl {
namespace {

struct Receiver {
  AtomicFile file;
  DownloadBar bar;
  std::optional<Md5> md5;
  std::exception_ptr failure;

  /// Keeps an exception from crossing libcurl's C frames.
  bool guard(const auto& action) {
    try {
      action();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }
};

std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  auto* receiver = static_cast<Receiver*>(context);
  const bool is_kept = receiver->guard([&] {
    receiver->file.write({bytes, count});
    if (receiver->md5) receiver->md5->add({bytes, count});
  });
  return is_kept ? count : 0;
}

int report_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  auto* receiver = static_cast<Receiver*>(context);
  return receiver->guard([&] { receiver->bar.update(done, total); }) ? 0 : 1;
}

void fetch(const std::string& url, const DownloadOptions& options, Receiver& receiver) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, lower(url).starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "trainctl");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE,
                   static_cast<long>(std::clamp<std::int64_t>(options.chunk_size, 1024, CURL_MAX_READ_SIZE)));
  if (const char* authorities = std::getenv("SSL_CERT_FILE")) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, report_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &receiver);

  const CURLcode result = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (result == CURLE_OK) return;
  const std::string place = without_credentials(url) + ": cannot download: ";
  if (result == CURLE_HTTP_RETURNED_ERROR) {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 500 || status == 408 || status == 429) throw PassingFailure(place, "the server answered ", status);
    throw Error(ExitCode::bad_data, place, "the server answered ", status, "; check the address");
  }
  if (result == CURLE_PEER_FAILED_VERIFICATION) {
    throw Error(ExitCode::surroundings, place,
                "the server's certificate is not trusted; for a private authority, set SSL_CERT_FILE");
  }
  if (result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL) {
    throw Error(ExitCode::bad_recipe, place, curl_easy_strerror(result), "; give an http or https address");
  }
  throw PassingFailure(place, curl_easy_strerror(result));
}

}  // namespace

bool is_http_url(std::string_view text) {
  return lower(text).starts_with("http://") || lower(text).starts_with("https://");
}

std::string without_credentials(std::string_view url) {
  if (!is_http_url(url)) return std::string(url);
  url = url.substr(0, url.find_first_of("?#"));
  const std::size_t host = url.find("//") + 2;
  const std::size_t at = url.substr(0, url.find('/', host)).rfind('@');
  return at == std::string_view::npos ? std::string(url) : cat(url.substr(0, host), url.substr(at + 1));
}

void download(const std::string& url, const fs::path& path, const DownloadOptions& options,
              std::span<const std::string_view> md5s) {
  with_retries(options.retries, [&] {
    Receiver receiver{.file = AtomicFile(path), .bar = {fs::path(without_credentials(url)).filename(), options}};
    if (!md5s.empty()) receiver.md5.emplace();
    fetch(url, options, receiver);
    if (const std::string md5 = receiver.md5 ? receiver.md5->finish() : "";
        !md5.empty() && std::ranges::count(md5s, md5) == 0) {
      throw Error(ExitCode::bad_data, without_credentials(url), ": the download has MD5 checksum ", md5, ", not ",
                  md5s[0], ", and was discarded; try again, or set another mirror");
    }
    receiver.file.commit();
  });
}

}  // namespace trainctl
