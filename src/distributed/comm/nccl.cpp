#include "distributed/comm/nccl.h"

#include <torch/csrc/distributed/c10d/NCCLUtils.hpp>

#ifndef TRAINCTL_NCCL2
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::ProcessGroupNCCL;
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::nccl2::ProcessGroupNCCL;
#endif

namespace {

c10::intrusive_ptr<c10d::Backend> make_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                               std::chrono::milliseconds timeout) {
  const auto options = NcclBackend::Options::create();
  options->timeout = timeout;
  return c10::make_intrusive<NcclBackend>(store, rank, size, options);
}

}  // namespace

const trainctl::dist::NcclModule* trainctl_nccl_module() {
  static const trainctl::dist::NcclModule module{.compiled_version = NCCL_VERSION_CODE,
                                                 .loaded_version = c10d::getNcclVersionNumber(),
                                                 .make_backend = &make_backend};
  return &module;
}
