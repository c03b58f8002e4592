#include "core/device.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <bit>
#include <cstring>

namespace trainctl {

Tensor moved_to(const Tensor& tensor, at::Device device) {
  if (!tensor.defined() || tensor.device() == device) return tensor;
  if (device.is_cpu()) return tensor.cpu();
  constexpr bool without_waiting = true;
  return tensor.contiguous().pin_memory().to(tensor.options().device(device), without_waiting);
}

void upload_inputs(Batch& batch, at::Device device) {
  if (device.is_cpu()) return;
  const c10::impl::VirtualGuardImpl driver(device.type());
  static const c10::Stream copying = driver.getStreamFromGlobalPool(device);
  const c10::Stream computing = driver.getStream(device);
  {
    const c10::StreamGuard on_side(copying);
    for (Tensor& input : batch.inputs) {
      if (!input.is_floating_point()) continue;
      input = input.to(input.options().device(device), true);
      input.record_stream(computing);  // Or its memory could be used again while the model still reads it.
    }
  }
  c10::Event copied(device.type());
  copied.record(copying);
  copied.block(computing);
}

void pin_inputs(Batch& batch) {
  for (Tensor& input : batch.inputs) {
    if (!input.is_floating_point()) continue;
    const Tensor dense = input.contiguous(input.suggest_memory_format());
    input = at::empty_like(dense, dense.options().pinned_memory(true));
    // LibTorch's copy would start an OpenMP team in each of the loader's threads.
    std::memcpy(input.mutable_data_ptr(), dense.const_data_ptr(), dense.nbytes());
  }
}

LateNumbers::LateNumbers(Tensors numbers) : copies_(std::move(numbers)) {
  const at::Device device = copies_[0].device();
  if (device.is_cpu()) return;
  for (Tensor& number : copies_) number = number.to(number.options().device(at::kCPU), true);
  arrival_.emplace(device.type()).record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

std::vector<double> LateNumbers::get() const {
  if (arrival_) arrival_->synchronize();
  std::vector<double> values;
  for (const Tensor& number : copies_) values.push_back(number.item<double>());
  return values;
}

bool gpu_has_bf16() { return at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8(); }

void allow_convolution_timing(bool is_allowed) {
  at::Context& context = at::globalContext();
  context.setBenchmarkCuDNN(is_allowed && !context.deterministicCuDNN());
}

std::int64_t bucketed_size(std::int64_t size, std::int64_t sizes_per_doubling) {
  const auto power_of_two = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  const std::int64_t step = std::max<std::int64_t>(power_of_two / sizes_per_doubling, 16);
  return (size + step - 1) / step * step;
}

void wait_for_device(at::Device device) {
  if (device.is_cpu()) return;
  c10::Event done(device.type());
  done.record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
  done.synchronize();
}

bool is_out_of_memory(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::bad_alloc&) {
    return true;
  } catch (const c10::OutOfMemoryError&) {
    return true;
  } catch (const c10::Error& error) {
    // The CPU's allocator, CUDA and its libraries each have their own words.
    return std::ranges::any_of(
        std::array{"allocate memory", "out of memory", "STATUS_ALLOC_FAILED", "unable to find an engine"},
        [&](const char* words) { return error.msg().find(words) != std::string::npos; });
  } catch (...) {
    return false;
  }
}

}  // namespace trainctl
