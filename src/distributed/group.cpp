#include "distributed/group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "base/text.h"
#include "distributed/board.h"

namespace trainctl::dist {

namespace {

/// A rank may take any time over a download or a save. The watchdog finds those that are lost.
constexpr std::chrono::hours no_limit(24 * 20);

c10::intrusive_ptr<c10d::Backend> backend_of(const Group& group) { return group.process_group().getDefaultBackend(); }

template <class Start>
Pending begin(const Group& group, const Tensor& tensor, const Start& start) {
  if (group.size() == 1 || tensor.numel() == 0) return [] {};
  std::vector<Tensor> tensors = {tensor.tensor_data()};
  return [work = start(*backend_of(group), tensors)] { work->wait(); };
}

}  // namespace

Group::Group(const Board& board, const std::string& name, int rank, int size, const std::string& own_address)
    : rank_(rank), size_(size) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto store =
      c10::make_intrusive<c10d::PrefixStore>(name, c10::intrusive_ptr<c10d::Store>::reclaim_copy(&board.store()));
  const auto options = Gloo::Options::create(no_limit);
  const auto interface = text_variable("GLOO_SOCKET_IFNAME");
  options->devices = {interface ? Gloo::createDeviceForInterface(split(*interface, ",")[0])
                                : Gloo::createDeviceForHostname(own_address)};
  auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
  group->setBackend(at::kCPU, c10d::ProcessGroup::GLOO, c10::make_intrusive<Gloo>(store, rank, size, options));
  group->setDefaultBackend(c10d::ProcessGroup::GLOO);
  // It lasts as long as the process: taking Gloo apart waits for collectives that a lost rank will never finish.
  process_group_ = group.release();
}

void Group::barrier() const {
  if (size_ > 1) backend_of(*this)->barrier()->wait();
}

Pending Group::sum(const Tensor& tensor) const {
  return begin(*this, tensor, [](c10d::Backend& backend, auto& tensors) { return backend.allreduce(tensors); });
}

Pending Group::sum_into(int root, const Tensor& tensor) const {
  return begin(*this, tensor,
               [&](c10d::Backend& backend, auto& tensors) { return backend.reduce(tensors, {.rootRank = root}); });
}

Pending Group::broadcast(int root, const Tensor& tensor) const {
  return begin(*this, tensor,
               [&](c10d::Backend& backend, auto& tensors) { return backend.broadcast(tensors, {.rootRank = root}); });
}

std::vector<Tensor> Group::gather(const Tensor& tensor) const {
  std::vector<std::vector<Tensor>> parts(1);
  while (std::ssize(parts[0]) < size_) parts[0].push_back(tensor.tensor_data().clone());
  begin(*this, tensor, [&](c10d::Backend& backend, auto& tensors) { return backend.allgather(parts, tensors); })();
  return parts[0];
}

Pending Group::send(const Tensor& tensor, int to, int tag) const {
  return begin(*this, tensor, [&](c10d::Backend& backend, auto& tensors) { return backend.send(tensors, to, tag); });
}

void Group::receive(const Tensor& tensor, int from, int tag) const {
  begin(*this, tensor, [&](c10d::Backend& backend, auto& tensors) { return backend.recv(tensors, from, tag); })();
}

}  // namespace trainctl::dist
