#include "remote/http.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/installation.h"
#include "io/files/digest.h"
#include "remote/download_retries.h"

namespace trainctl {
namespace {

using Handle = std::unique_ptr<CURL, void (*)(CURL*)>;

struct Receiver {
  ByteSink& sink;
  DownloadBar& bar;
  std::int64_t first_byte;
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
  return receiver->guard([&] { receiver->sink.write({bytes, count}); }) ? count : 0;
}

int report_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  auto* receiver = static_cast<Receiver*>(context);
  const std::int64_t before = receiver->first_byte;
  const std::int64_t size = total > 0 ? before + total : 0;
  const bool goes_on = receiver->guard([&] { receiver->bar.update(before + done, size); });
  return goes_on ? 0 : 1;
}

std::size_t receive_answer(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  constexpr std::size_t longest = 1U << 26U;
  std::string& body = *static_cast<std::string*>(context);
  return body.append(bytes, count).size() <= longest ? count : 0;
}

int heed_cancelling(void* flag, curl_off_t /*total*/, curl_off_t /*done*/, curl_off_t /*to_send*/,
                    curl_off_t /*sent*/) {
  return *static_cast<const std::atomic<bool>*>(flag) ? 1 : 0;
}

Handle prepare(const HttpRequest& request) {
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "trainctl");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
  if (const auto file = certificate_authorities()) curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
  if (!request.token.empty()) {
    // libcurl keeps these credentials from any other scheme, host or port.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  } else if (!request.user.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password.c_str());
  }
  return handle;
}

long status_of(const Handle& handle) {
  long status = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

HttpHeaders headers_of(const Handle& handle) {
  CURL* curl = handle.get();
  HttpHeaders headers{status_of(handle)};
  const auto after = [&](curl_header* previous) { return curl_easy_nextheader(curl, CURLH_HEADER, -1, previous); };
  for (curl_header* header = after(nullptr); header != nullptr; header = after(header)) {
    headers.values[lower(header->name)] = header->value;
  }
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) headers.redirect = redirect;
  return headers;
}

bool has_sent_request(const Handle& handle) {
  long bytes = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_REQUEST_SIZE, &bytes);
  long proxy_status = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_HTTP_CONNECTCODE, &proxy_status);
  return bytes > 0 && proxy_status < 300;
}

void require_success(CURLcode result, const Handle& handle, const std::string& url) {
  if (result == CURLE_OK) return;
  const std::string place = without_credentials(url) + ": cannot download: ";
  if (result == CURLE_HTTP_RETURNED_ERROR) {
    const long status = status_of(handle);
    if (is_transient_status(status)) throw BusyServer(without_credentials(url), headers_of(handle));
    throw Error(ExitCode::bad_data, place, "the server answered ", status, "; check the address");
  }
  if (result == CURLE_PEER_FAILED_VERIFICATION) {
    throw Error(ExitCode::environment, place,
                "the server's certificate is not trusted; for a private authority, set SSL_CERT_FILE");
  }
  if (result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL) {
    throw Error(ExitCode::bad_recipe, place, curl_easy_strerror(result), "; give an http or https address");
  }
  if (!has_sent_request(handle)) throw Unreachable(place, curl_easy_strerror(result));
  throw TransientFailure(place, curl_easy_strerror(result));
}

struct ChecksummedFile final : ByteSink {
  ChecksummedFile(const fs::path& path, bool has_md5) : file(path) {
    if (has_md5) md5.emplace("MD5");
  }

  void write(std::string_view bytes) override {
    file.write(bytes);
    size += std::ssize(bytes);
    if (md5) md5->add(bytes);
  }

  AtomicFile file;
  std::int64_t size = 0;
  std::optional<Digest> md5;
};

}  // namespace

HttpHeaders fetch_headers(const HttpRequest& request) {
  const Handle handle = prepare(request);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  require_success(curl_easy_perform(curl), handle, request.url);
  return headers_of(handle);
}

bool fetch_contents(const HttpRequest& request, ByteSink& sink, DownloadBar& bar, const DownloadOptions& options) {
  Receiver receiver{sink, bar, request.first_byte};
  const Handle handle = prepare(request);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, lower(request.url).starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, curl_off_t{request.first_byte});
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE,
                   static_cast<long>(std::clamp<std::int64_t>(options.chunk_size, 1024, CURL_MAX_READ_SIZE)));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, report_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &receiver);

  const CURLcode result = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (result == CURLE_RANGE_ERROR) return false;
  require_success(result, handle, request.url);
  return true;
}

HttpAnswer exchange_json(const HttpRequest& request, const std::string& body, const std::atomic<bool>& is_cancelled) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  const Handle handle = prepare(request);
  CURL* curl = handle.get();
  HttpAnswer answer;
  if (!body.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Or it would wait for a name server that does not answer.
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_answer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer.body);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, heed_cancelling);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &is_cancelled);
  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK) {
    throw TransientFailure(curl_easy_strerror(result));
  }
  answer.status = status_of(handle);
  return answer;
}

std::string url_escaped(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return text.empty() ? "" : escaped.get();
}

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
  auto receiver = std::make_unique<ChecksummedFile>(path, !md5s.empty());
  const RetryPolicy policy{usual_http_retries, options.retries, [&] { return receiver->size; }};
  with_download_retries(policy, [&] {
    DownloadBar bar(fs::path(without_credentials(url)).filename(), options);
    if (fetch_contents({.url = url, .first_byte = receiver->size}, *receiver, bar, options)) return;
    receiver = std::make_unique<ChecksummedFile>(path, !md5s.empty());
    fetch_contents({url}, *receiver, bar, options);
  });
  if (const std::string md5 = receiver->md5 ? receiver->md5->finish() : "";
      !md5.empty() && std::ranges::count(md5s, md5) == 0) {
    throw Error(ExitCode::bad_data, without_credentials(url), ": the download has MD5 checksum ", md5, ", not ",
                md5s[0], ", and was discarded; try again, or set another mirror");
  }
  receiver->file.commit();
}

}  // namespace trainctl
