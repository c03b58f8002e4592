#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>

namespace c10d {
class ProcessGroup;
class Store;
}  // namespace c10d

namespace trainctl::dist {

/// Lets the group take tensors that are on GPUs. False in a build without NCCL.
bool add_nccl(c10d::ProcessGroup& group, c10d::Store& store, std::chrono::milliseconds timeout);

}  // namespace trainctl::dist
