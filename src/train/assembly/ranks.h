#pragma once

#include <cstdint>

namespace trainctl {

struct Ranks {
  std::int64_t in_all = 1;
  std::int64_t on_this_machine = 1;
};

}  // namespace trainctl
