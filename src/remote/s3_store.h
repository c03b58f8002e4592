#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "remote/object_store.h"

namespace trainctl {

struct S3Connection {
  std::string bucket;
  std::string region;
  std::string endpoint;  ///< `https://host:port`; empty for AWS_ENDPOINT_URL, or else Amazon's own.
  std::string key;       ///< Empty for a public bucket.
  std::string secret;
  std::string session_token;
  std::int64_t retries = 0;
  OnSignal on_signal = OnSignal::stop;
};

std::unique_ptr<ObjectStore> open_s3_store(const S3Connection& connection);

}  // namespace trainctl
