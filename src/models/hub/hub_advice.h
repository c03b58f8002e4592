#pragma once

#include "base/error.h"

namespace trainctl {

/// Runs `fetch`. If the Hub cannot be reached, the error offers `advice` as a further remedy, unless that is empty.
auto with_hub_advice(std::string_view advice, const auto& fetch) {
  try {
    return fetch();
  } catch (const Error& error) {
    const bool is_about_hub = std::string_view(error.what()).find("is not in the cache") != std::string_view::npos;
    if (advice.empty() || error.code() != ExitCode::environment || !is_about_hub) throw;
    throw Error(error.code(), error.what(), "; or ", advice);
  }
}

}  // namespace trainctl
