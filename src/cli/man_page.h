#pragma once

#include <string>

namespace trainctl::cli {

/// trainctl(1) in roff, made from what the commands declare.
std::string man_page();

}  // namespace trainctl::cli
