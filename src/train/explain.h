#pragma once

#include <exception>

#include "base/error.h"

namespace trainctl {

/// Any exception as a failure that a user can read. LibTorch's own text goes only to the debug log.
Error explain(const std::exception_ptr& failure);

}  // namespace trainctl
