// NCCL for the simulated GPU, carried by Gloo. It takes only dense tensors on the GPU, and ignores tags. Each operation
// holds up the next until its peers have come, as on NCCL's stream. Here that holds up the host too, as a real one is
// whenever CUDA waits for the whole device, so any order that could deadlock there does so here. A result reaches its
// tensor only when it is waited for. These variables steer it:
//
//   SIMULATED_NCCL_VERSION  of the library that is said to be loaded; the module is said to be built for 22809
//   SIMULATED_NCCL_FAULT    `connect`: it cannot connect; `hang`: rank 1's GPU hangs before its 20th operation
//
// SIMULATED_GPU_LOG gets a line for each operation, such as `nccl send 4096`, with its bytes.

#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "../simulated_gpu/driver.h"
#include "distributed/comm/nccl.h"
#include "hung_gpu.h"

namespace trainctl::simulated {
namespace {

using TensorList = std::vector<at::Tensor>;
using WorkPointer = c10::intrusive_ptr<c10d::Work>;

bool has_fault(std::string_view fault) {
  const char* chosen = std::getenv("SIMULATED_NCCL_FAULT");
  return chosen != nullptr && chosen == fault;
}

/// The same memory, as the host's.
at::Tensor host_view(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_cuda() && tensor.is_contiguous(), "the simulated NCCL takes only dense tensors on the GPU");
  return at::from_blob(tensor.data_ptr(), {tensor.numel()}, tensor.scalar_type());
}

TensorList host_copies(const TensorList& tensors) {
  TensorList copies;
  for (const at::Tensor& tensor : tensors) copies.push_back(host_view(tensor).clone());
  return copies;
}

class LateResult final : public c10d::Work {
 public:
  LateResult(TensorList outputs, TensorList values) : outputs_(std::move(outputs)), values_(std::move(values)) {}

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    for (std::size_t i = 0; i < values_.size(); ++i) host_view(outputs_[i]).copy_(values_[i]);
    values_.clear();
    return true;
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    wait(kNoTimeout);
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(outputs_);
    return future;
  }

 private:
  TensorList outputs_;
  TensorList values_;
};

class SimulatedNccl final : public c10d::Backend {
 public:
  SimulatedNccl(c10::intrusive_ptr<c10d::Store> store, int rank, int size, std::chrono::milliseconds timeout)
      : Backend(rank, size), store_(std::move(store)), timeout_(timeout) {}

  void eagerConnectSingleDevice(at::Device /*device*/) override {
    if (has_fault("connect")) throw std::runtime_error("unhandled system error");
    const auto options = c10d::ProcessGroupGloo::Options::create(timeout_);
    options->devices = {c10d::ProcessGroupGloo::createDeviceForHostname("127.0.0.1")};
    gloo_ = c10::make_intrusive<c10d::ProcessGroupGloo>(store_, rank_, size_, options);
    const char* algorithms = std::getenv("NCCL_ALGO");
    note(std::string("nccl connect ") + (algorithms != nullptr ? algorithms : "any"));
  }

  WorkPointer allreduce(TensorList& tensors, const c10d::AllreduceOptions& options) override {
    return run("all_reduce", tensors, [&](TensorList& values) { gloo_->allreduce(values, options)->wait(); });
  }

  WorkPointer _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                   const c10d::ReduceScatterOptions& /*options*/) override {
    TORCH_CHECK(input.numel() == size_ * output.numel(), "the input must have a part for each rank");
    return run("reduce_scatter", {output}, [&](TensorList& values) {
      TensorList sum = host_copies({input});
      gloo_->allreduce(sum)->wait();
      values[0] = sum[0].chunk(size_)[static_cast<std::size_t>(rank_)];
    });
  }

  WorkPointer _allgather_base(at::Tensor& output, at::Tensor& input, const c10d::AllgatherOptions& options) override {
    TORCH_CHECK(output.numel() == size_ * input.numel(), "the output must have a part for each rank");
    return run("all_gather", {output}, [&](TensorList& values) {
      std::vector<TensorList> parts = {values[0].chunk(size_)};
      TensorList own = host_copies({input});
      gloo_->allgather(parts, own, options)->wait();
    });
  }

  WorkPointer broadcast(TensorList& tensors, const c10d::BroadcastOptions& options) override {
    return run("broadcast", tensors, [&](TensorList& values) { gloo_->broadcast(values, options)->wait(); });
  }

  WorkPointer allgather(std::vector<TensorList>& outputs, TensorList& inputs,
                        const c10d::AllgatherOptions& options) override {
    return run("all_gather", outputs.at(0), [&](TensorList& values) {
      std::vector<TensorList> parts = {values};
      TensorList own = host_copies(inputs);
      gloo_->allgather(parts, own, options)->wait();
    });
  }

  WorkPointer send(TensorList& tensors, int to, int /*tag*/) override {
    run("send", tensors, [&](TensorList& values) {
      TensorList size = {at::scalar_tensor(static_cast<std::int64_t>(values.at(0).nbytes()), at::kLong)};
      gloo_->send(size, to, 0)->wait();
      gloo_->send(values, to, 0)->wait();
    });
    return c10::make_intrusive<LateResult>(tensors, TensorList());
  }

  WorkPointer recv(TensorList& tensors, int from, int /*tag*/) override {
    return run("receive", tensors, [&](TensorList& values) {
      TensorList size = {at::scalar_tensor(0, at::kLong)};
      gloo_->recv(size, from, 0)->wait();
      TORCH_CHECK(size[0].item<std::int64_t>() == static_cast<std::int64_t>(values.at(0).nbytes()),
                  "a receive met a send of another size");
      gloo_->recv(values, from, 0)->wait();
    });
  }

 private:
  WorkPointer run(const std::string& name, const TensorList& tensors, const std::function<void(TensorList&)>& carry) {
    constexpr int operations_before_hanging = 19;
    TORCH_CHECK(gloo_, "the simulated NCCL was not connected ahead of its first operation");
    note("nccl " + name + ' ' + std::to_string(tensors.at(0).nbytes()));
    TensorList values = host_copies(tensors);
    const bool hangs = has_fault("hang") && rank_ == 1 && ++operations_ > operations_before_hanging;
    hangs ? hang_gpu() : carry(values);
    return c10::make_intrusive<LateResult>(tensors, std::move(values));
  }

  c10::intrusive_ptr<c10d::Store> store_;
  std::chrono::milliseconds timeout_;
  c10::intrusive_ptr<c10d::Backend> gloo_;
  int operations_ = 0;
};

c10::intrusive_ptr<c10d::Backend> make_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                               std::chrono::milliseconds timeout) {
  return c10::make_intrusive<SimulatedNccl>(store, rank, size, timeout);
}

}  // namespace
}  // namespace trainctl::simulated

const trainctl::dist::NcclModule* trainctl_nccl_module() {
  constexpr int version = 22809;
  const char* loaded = std::getenv("SIMULATED_NCCL_VERSION");
  static const trainctl::dist::NcclModule module{.compiled_version = version,
                                                 .loaded_version = loaded != nullptr ? std::stoi(loaded) : version,
                                                 .make_backend = &trainctl::simulated::make_backend};
  return &module;
}
