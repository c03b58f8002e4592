#include "distributed/comm/group.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/scalar_tensor.h>

#include <cstring>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "base/log.h"
#include "base/text.h"
#include "base/trace.h"
#include "distributed/comm/nccl.h"
#include "distributed/comm/nccl_loader.h"
#include "distributed/launch/progress.h"
#include "distributed/launch/rendezvous_store.h"
#include "distributed/launch/session.h"

namespace trainctl::dist {

namespace {

/// A rank may take any time over a download or a save. The watchdog finds those that are lost or stuck.
constexpr std::chrono::hours no_limit(24 * 20);

c10::intrusive_ptr<c10d::Backend> backend_of(const Group& group, at::DeviceType device = at::kCPU) {
  return group.process_group().getBackend(device);
}

c10::intrusive_ptr<c10d::Store> store_under(const RendezvousStore& rendezvous, const std::string& prefix) {
  return c10::make_intrusive<c10d::PrefixStore>(prefix,
                                                c10::intrusive_ptr<c10d::Store>::reclaim_copy(&rendezvous.store()));
}

Error nccl_failure(std::string_view what, const std::exception& error) {
  log::debug(error.what());
  return Error(ExitCode::environment, "NCCL ", what, " (", split(error.what(), "\n")[0],
               "); run with NCCL_DEBUG=WARN for the reason, and check NCCL_SOCKET_IFNAME and the size of /dev/shm");
}

/// Marks a wait for the profiler and for the watchdog. `span` is like "communication/all_reduce".
struct Communicating {
  explicit Communicating(const char* span) : span_(Work::communication, span), wait_(std::strchr(span, '/') + 1) {}

 private:
  Span span_;
  InCollective wait_;
};

template <class Start>
Pending begin(const char* name, const Group& group, const Tensor& tensor, const Start& start) {
  if (group.size() == 1 || tensor.numel() == 0) return [] {};
  const Communicating starting(name);
  const Tensor own = tensor.tensor_data();
  std::vector<Tensor> tensors = {group.reaches(own.device()) ? own : own.cpu()};
  const Tensor sent = tensors[0];
  const auto work = start(*backend_of(group, sent.device().type()), tensors);
  return [name, own, sent, work] {
    const Communicating waiting(name);
    work->wait();
    if (!sent.is_same(own)) own.copy_(sent);
  };
}

template <class Start>
Pending begin_collective(const char* name, const Group& group, const Tensor& tensor, const Start& start) {
  if (tensor.is_cuda() && group.size() > 1 && group.size() == placement().world_size) mark_gpu_collective();
  return begin(name, group, tensor, start);
}

/// Gloo's own all-gather copies through a buffer, and its reduce-scatter is a whole all-reduce. So on the host, each
/// rank exchanges a part with each other one directly.
struct Exchange {
  std::vector<c10::intrusive_ptr<c10d::Work>> transfers;
  std::function<void()> afterwards = [] {};

  void add(c10d::Backend& backend, int peer, const Tensor& sent, const Tensor& received) {
    constexpr int tag = 1 << 20;  // Above those of pipelines.
    std::vector<Tensor> incoming = {received};
    std::vector<Tensor> outgoing = {sent};
    transfers.push_back(backend.recv(incoming, peer, tag));
    transfers.push_back(backend.send(outgoing, peer, tag));
  }

  void wait() const {
    for (const auto& transfer : transfers) transfer->wait();
    afterwards();
  }
};

}  // namespace

Group::Group(const RendezvousStore& rendezvous, const std::string& name, int rank, int size,
             const std::string& own_address, bool uses_gpu)
    : rank_(rank), size_(size) {
  using Gloo = c10d::ProcessGroupGloo;
  const BackgroundThreads background;
  const InCollective connecting("connecting");
  const auto store = store_under(rendezvous, name);
  const auto options = Gloo::Options::create(no_limit);
  const auto interface = text_variable("GLOO_SOCKET_IFNAME");
  options->devices = {interface ? Gloo::createDeviceForInterface(split(*interface, ",")[0])
                                : Gloo::createDeviceForHostname(own_address)};
  auto group = c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
  group->setBackend(at::kCPU, c10d::ProcessGroup::GLOO, c10::make_intrusive<Gloo>(store, rank, size, options));
  group->setDefaultBackend(c10d::ProcessGroup::GLOO);
  // It lasts as long as the process: taking Gloo apart waits for collectives that a lost rank will never finish.
  process_group_ = group.release();
  connect_gpus(rendezvous, name, uses_gpu);
}

void Group::connect_gpus(const RendezvousStore& rendezvous, const std::string& name, bool uses_gpu) {
  const NcclModule* nccl = uses_gpu ? nccl_module() : nullptr;
  const at::Device gpu(at::kCUDA, 0);
  // Starting CUDA may take long. The sum then brings the ranks into step, so none of NCCL's time limits can run out.
  const Tensor probe = nccl != nullptr ? at::ones({1}, gpu) : Tensor();
  const Tensor able = at::scalar_tensor(nccl != nullptr ? 1 : 0, at::kLong);
  all_reduce(able)();
  if (nccl == nullptr) return;
  if (able.item<int>() < size_) {
    log::warning(
        "the GPUs exchange tensors through the host, which is slow: another rank cannot use NCCL; give all "
        "machines the same trainctl and PyTorch");
    return;
  }
  try {
    const auto backend = nccl->make_backend(store_under(rendezvous, name + "/nccl"), rank_, size_, no_limit);
    process_group_->setBackend(at::kCUDA, c10d::ProcessGroup::NCCL, backend);
    // Sends and receives then use this communicator too, and make none of their own in the middle of a step.
    backend->eagerConnectSingleDevice(gpu);
    has_nccl_ = true;
    // NCCL opens its connections in the first collective.
    all_reduce(probe)();
    TORCH_CHECK(probe.item<float>() == static_cast<float>(size_), "its first sum is wrong");
  } catch (const std::exception& error) {
    throw nccl_failure("cannot connect the GPUs", error);
  }
}

void Group::barrier() const {
  if (size_ == 1) return;
  const Communicating waiting("communication/barrier");
  backend_of(*this)->barrier()->wait();
}

Pending Group::all_reduce(const Tensor& tensor) const {
  return begin_collective("communication/all_reduce", *this, tensor,
                          [](c10d::Backend& backend, auto& tensors) { return backend.allreduce(tensors); });
}

Pending Group::broadcast(int root, const Tensor& tensor) const {
  return begin_collective("communication/broadcast", *this, tensor, [&](c10d::Backend& backend, auto& tensors) {
    return backend.broadcast(tensors, {.rootRank = root});
  });
}

std::vector<Tensor> Group::all_gather(const Tensor& tensor) const {
  if (!reaches(tensor.device())) {
    std::vector<Tensor> on_host = all_gather(tensor.cpu());
    for (Tensor& part : on_host) part = part.to(tensor.device());
    return on_host;
  }
  std::vector<std::vector<Tensor>> parts(1);
  while (std::ssize(parts[0]) < size_) parts[0].push_back(tensor.tensor_data().clone());
  begin_collective("communication/all_gather", *this, tensor,
                   [&](c10d::Backend& backend, auto& tensors) { return backend.allgather(parts, tensors); })();
  return parts[0];
}

Pending Group::all_gather_in_place(const Tensor& parts) const {
  return begin_collective("communication/all_gather", *this, parts, [&](c10d::Backend& backend, auto& tensors) {
    Tensor& all = tensors[0];
    Tensor own = all[rank_];
    auto exchange = std::make_shared<Exchange>();
    if (all.is_cuda()) {
      exchange->transfers = {backend._allgather_base(all, own)};
      return exchange;
    }
    for (int step = 1; step < size_; ++step) {
      const int peer = (rank_ + step) % size_;
      exchange->add(backend, peer, own, all[peer]);
    }
    return exchange;
  });
}

Pending Group::reduce_scatter_in_place(const Tensor& parts) const {
  return begin_collective("communication/reduce_scatter", *this, parts, [&](c10d::Backend& backend, auto& tensors) {
    Tensor& all = tensors[0];
    Tensor own = all[rank_];
    auto exchange = std::make_shared<Exchange>();
    if (all.is_cuda()) {
      exchange->transfers = {backend._reduce_scatter_base(own, all)};
      return exchange;
    }
    std::vector<Tensor> terms;
    for (int step = 1; step < size_; ++step) {
      const int peer = (rank_ + step) % size_;
      exchange->add(backend, peer, all[peer], terms.emplace_back(own.new_empty(own.sizes())));
    }
    exchange->afterwards = [own, terms] {
      for (const Tensor& term : terms) own.add_(term);
    };
    return exchange;
  });
}

Pending Group::send(const Tensor& tensor, int to, int tag) const {
  return begin("communication/send", *this, reaches(tensor.device()) ? tensor : tensor.cpu(),
               [&](c10d::Backend& backend, auto& tensors) { return backend.send(tensors, to, tag); });
}

Pending Group::receive(const Tensor& tensor, int from, int tag) const {
  return begin("communication/receive", *this, tensor,
               [&](c10d::Backend& backend, auto& tensors) { return backend.recv(tensors, from, tag); });
}

}  // namespace trainctl::dist
