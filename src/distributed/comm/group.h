#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/batch.h"

namespace c10d {
class ProcessGroup;
}  // namespace c10d

namespace trainctl::dist {

class RendezvousStore;

/// Waits for an operation that is under way. Its tensors must be left alone until then.
using Pending = std::function<void()>;

/// Ranks that take part in collectives together, through c10d. All of them must make the same calls in the same order.
/// Tensors are contiguous, and ranks are counted within the group. A group of one does nothing.
class Group {
 public:
  Group() = default;
  /// Connects to the others that use this name, and connects their GPUs. The ranks must come at about the same time.
  Group(const RendezvousStore& rendezvous, const std::string& name, int rank, int size, const std::string& own_address,
        bool uses_gpu);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Whether tensors on this device travel as they are. Others pass through the host, and wait for their device.
  bool reaches(at::Device device) const { return device.is_cpu() || has_nccl_; }
  void barrier() const;
  [[nodiscard]] Pending all_reduce(const Tensor& tensor) const;
  [[nodiscard]] Pending broadcast(int root, const Tensor& tensor) const;
  std::vector<Tensor> all_gather(const Tensor& tensor) const;

  // These work in place, on a matrix that has a row for each rank.
  /// Fills in the other ranks' rows.
  [[nodiscard]] Pending all_gather_in_place(const Tensor& parts) const;
  /// Sums this rank's row over the ranks. The other rows are left with rubbish.
  [[nodiscard]] Pending reduce_scatter_in_place(const Tensor& parts) const;

  /// On the host, messages with the same tag arrive in order. NCCL ignores the tag, and a send there holds up all that
  /// follows until it is received, so both ranks must make their calls in the same order.
  [[nodiscard]] Pending send(const Tensor& tensor, int to, int tag) const;
  [[nodiscard]] Pending receive(const Tensor& tensor, int from, int tag) const;

  c10d::ProcessGroup& process_group() const { return *process_group_; }

 private:
  /// Makes NCCL's communicator, if every rank can.
  void connect_gpus(const RendezvousStore& rendezvous, const std::string& name, bool uses_gpu);

  int rank_ = 0;
  int size_ = 1;
  bool has_nccl_ = false;
  c10d::ProcessGroup* process_group_ = nullptr;
};

}  // namespace trainctl::dist
