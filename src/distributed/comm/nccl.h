#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace trainctl::dist {

/// What libtrainctl_nccl.so offers. It is a module because it links libtorch_cuda, and the program must start without.
struct NcclModule {
  /// Each is 10000 x major + 100 x minor + patch.
  int compiled_version;
  int loaded_version;
  /// A communicator for GPU 0, which is yet to be connected.
  c10::intrusive_ptr<c10d::Backend> (*make_backend)(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                                    std::chrono::milliseconds timeout);
};

}  // namespace trainctl::dist

/// The module's one symbol.
extern "C" [[gnu::visibility("default")]] const trainctl::dist::NcclModule* trainctl_nccl_module();
