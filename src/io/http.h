#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "io/transfer.h"

namespace trainctl {

bool is_http_url(std::string_view text);

/// `url` without a user name, password or query, any of which may be a secret.
std::string without_credentials(std::string_view url);

/// Fetches `url` into `path`, whole or not at all. Unless `md5s` is empty, the file must have one of those checksums.
void download(const std::string& url, const fs::path& path, const DownloadOptions& options,
              std::span<const std::string_view> md5s = {});

}  // namespace trainctl
