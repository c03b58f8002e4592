#pragma once

#include <memory>
#include <string>

#include "core/logger.h"

namespace trainctl {

/// Wraps a logger whose failure is not worth the run. Once it has begun, a failure is a warning that turns it off.
std::shared_ptr<Logger> expendable(std::string key, std::shared_ptr<Logger> logger);

}  // namespace trainctl
