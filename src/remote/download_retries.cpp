#include "remote/download_retries.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/log.h"

namespace trainctl {
namespace {

std::optional<std::int64_t> leading_seconds(std::string_view text) {
  std::uint32_t seconds = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), seconds).ec == std::errc();
  return is_number ? std::optional<std::int64_t>(seconds) : std::nullopt;
}

/// RateLimit looks like `"resolvers";r=0;t=55`. Retry-After holds seconds or a date.
std::optional<std::int64_t> pause_in(const HttpHeaders& headers) {
  const std::vector<std::string> limit = split(replace_all(headers.value("ratelimit"), " ", ""), ";r=0;t=");
  if (headers.status == 429 && limit.size() > 1) return leading_seconds(limit[1]);
  const std::string after = headers.value("retry-after");
  if (const auto seconds = leading_seconds(after)) return seconds;
  const std::time_t date = curl_getdate(after.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional(std::max<std::int64_t>(date - std::time(nullptr), 0));
}

}  // namespace

BusyServer::BusyServer(const std::string& place, const HttpHeaders& headers)
    : TransientFailure(place, ": the server answered ", headers.status), retry_after_(pause_in(headers)) {}

void with_download_retries(const RetryPolicy& policy, const std::function<void()>& attempt) {
  constexpr std::int64_t longest_pause = 60;
  const auto progress = [&] { return policy.progress ? policy.progress() : 0; };
  std::int64_t furthest = progress();
  std::int64_t failures = 0;
  bool was_reached = false;
  for (;;) {
    try {
      attempt();
      return;
    } catch (const TransientFailure& failure) {
      was_reached = was_reached || dynamic_cast<const Unreachable*>(&failure) == nullptr;
      if (progress() > furthest) failures = 0;
      furthest = std::max(furthest, progress());
      if (failures >= (was_reached ? policy.retries : policy.retries_if_unreachable)) throw;
      std::int64_t pause = std::min(std::int64_t{1} << std::min<std::int64_t>(failures, 6), longest_pause);
      ++failures;
      // The server rounds its seconds, so huggingface_hub adds one.
      const auto* busy = dynamic_cast<const BusyServer*>(&failure);
      if (busy != nullptr && busy->retry_after()) pause = *busy->retry_after() + 1;
      log::warning(failure.what(), "; trying again in ", pause, " s");
      pause_unless_stopped(pause);
    }
  }
}

}  // namespace trainctl
