#include "distributed/nccl.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace trainctl::dist {

bool add_nccl(c10d::ProcessGroup& group, c10d::Store& store, std::chrono::milliseconds timeout) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  group.setBackend(at::kCUDA, c10d::ProcessGroup::NCCL,
                   c10::make_intrusive<c10d::ProcessGroupNCCL>(c10::intrusive_ptr<c10d::Store>::reclaim_copy(&store),
                                                               group.getRank(), group.getSize(), options));
  return true;
}

}  // namespace trainctl::dist
