#include "distributed/nccl.h"

namespace trainctl::dist {

bool add_nccl(c10d::ProcessGroup& /*group*/, c10d::Store& /*store*/, std::chrono::milliseconds /*timeout*/) {
  return false;
}

}  // namespace trainctl::dist
