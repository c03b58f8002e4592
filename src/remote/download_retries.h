#pragma once

#include <functional>
#include <optional>

#include "remote/http.h"

namespace trainctl {

/// No connection was made, so there may be no network or no such server.
class Unreachable : public TransientFailure {
 public:
  using TransientFailure::TransientFailure;
};

/// An answer with a transient status, such as 429 or 503.
class BusyServer : public TransientFailure {
 public:
  BusyServer(const std::string& place, const HttpHeaders& headers);

  /// The seconds that it asks for, in RateLimit or Retry-After.
  std::optional<std::int64_t> retry_after() const { return retry_after_; }

 private:
  std::optional<std::int64_t> retry_after_;
};

struct RetryPolicy {
  std::int64_t retries = 0;
  /// The same for as long as the server has never been reached.
  std::int64_t retries_if_unreachable = retries;
  /// The bytes that have arrived and are kept. The count of retries starts again whenever it reaches a new height.
  std::function<std::int64_t()> progress;
};

/// Runs `attempt`, and again after a TransientFailure: after 1, 2, 4... seconds, or as long as the server asks.
void with_download_retries(const RetryPolicy& policy, const std::function<void()>& attempt);

}  // namespace trainctl
