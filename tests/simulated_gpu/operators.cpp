#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "cuda_kernels.h"
#include "driver.h"

namespace trainctl::simulated {
namespace {

using at::Tensor;
using c10::IValue;

Tensor laid_over(c10::Storage storage, c10::DispatchKey key, const Tensor& like) {
  Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  return tensor;
}

void for_each_tensor(IValue& value, const std::function<Tensor(const Tensor&)>& change) {
  if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
  if (!value.isTensorList() && !value.isOptionalTensorList()) return;
  const c10::impl::GenericList list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) {
    IValue item = list.get(i);
    for_each_tensor(item, change);
    list.set(i, std::move(item));
  }
  value = list;
}

/// The GPU's tensors as the host's, over the same memory, for the length of one call.
class Loan {
 public:
  Tensor lend(const Tensor& tensor) {
    c10::StorageImpl* own = tensor.storage().unsafeGetStorageImpl();
    if (!lent_storages_.contains(own)) {
      const c10::Storage lent(c10::Storage::use_byte_size_t(), own->nbytes(),
                              c10::DataPtr(own->mutable_data(), c10::kCPU), c10::GetCPUAllocator(), true);
      lent_storages_[own] = lent;
      storages_[lent.unsafeGetStorageImpl()] = tensor.storage();
    }
    return tensors_.emplace_back(tensor, laid_over(lent_storages_.at(own), c10::DispatchKey::CPU, tensor)).second;
  }

  /// The call may have resized what it was lent.
  void take_back() const {
    for (const auto& [own, lent] : lent_storages_) {
      if (lent.data() == own->data()) continue;
      own->set_data_ptr_noswap(adopt(lent.set_data_ptr(c10::DataPtr(lent.mutable_data(), c10::kCPU)), lent.nbytes()));
      own->set_nbytes(lent.nbytes());
    }
    for (const auto& [own, lent] : tensors_) {
      if (own.sizes() == lent.sizes() && own.strides() == lent.strides()) continue;
      own.unsafeGetTensorImpl()->set_sizes_and_strides(lent.sizes(), lent.strides(), lent.storage_offset());
    }
  }

  Tensor on_gpu(const Tensor& result) {
    for (const auto& [own, lent] : tensors_) {
      if (lent.is_same(result)) return own;
    }
    const c10::Storage& made = result.storage();
    c10::Storage& storage = storages_[made.unsafeGetStorageImpl()];
    if (!storage) {
      c10::DataPtr memory = adopt(made.set_data_ptr(c10::DataPtr(made.mutable_data(), c10::kCPU)), made.nbytes());
      storage = {c10::Storage::use_byte_size_t(), made.nbytes(), std::move(memory), &gpu_allocator(), true};
    }
    return laid_over(storage, c10::DispatchKey::CUDA, result);
  }

 private:
  std::map<c10::StorageImpl*, c10::Storage> lent_storages_;
  std::map<c10::StorageImpl*, c10::Storage> storages_;  ///< The GPU's, by the host's.
  std::vector<std::pair<Tensor, Tensor>> tensors_;
};

/// Whether a real GPU would make the host wait.
bool waits(const std::string& name, std::span<const IValue> arguments) {
  static const std::set<std::string> readers = {"aten::_local_scalar_dense", "aten::nonzero", "aten::masked_select",
                                                "aten::equal", "aten::_unique2"};
  if (name != "aten::copy_") return readers.contains(name);
  const Tensor& to = arguments[0].toTensor();
  const Tensor& from = arguments[1].toTensor();
  return to.device() != from.device() &&
         !(arguments[2].toBool() && is_pinned((to.is_cpu() ? to : from).storage().data()));
}

/// cuDNN times its methods on each new shape, if it is asked to.
bool is_timed(const std::string& name, Arguments arguments) {
  if (name != "aten::convolution" || !at::globalContext().benchmarkCuDNN()) return false;
  static std::mutex mutex;
  static std::set<std::string> known;
  const std::scoped_lock lock(mutex);
  return known.insert(c10::str(arguments[0].toTensor().sizes(), arguments[1].toTensor().sizes())).second;
}

bool rounds_to_tf32(const std::string& name) {
  if (name == "aten::convolution") return at::globalContext().allowTF32CuDNN();
  return name == "aten::addmm" && at::globalContext().allowTF32CuBLAS();
}

/// A `_foreach_` operator is one launch only if its tensors agree in type and layout. Otherwise it takes them in turn.
std::size_t count_launches(const std::string& name, Arguments arguments) {
  if (!name.starts_with("aten::_foreach_")) return 1;
  const std::vector<Tensor> first = arguments[0].toTensorVector();
  const auto agrees = [&](const Tensor& tensor) {
    return tensor.is_cuda() && (tensor.scalar_type() == first[0].scalar_type() || name == "aten::_foreach_copy_");
  };
  for (const IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().is_cuda() && !agrees(argument.toTensor())) return first.size();
    if (!argument.isTensorList()) continue;
    for (std::size_t i = 0; const Tensor& tensor : argument.toTensorVector()) {
      const Tensor& peer = first.at(i++);
      const bool lies_alike = (tensor.is_contiguous() && peer.is_contiguous()) ||
                              (tensor.is_non_overlapping_and_dense() && tensor.strides() == peer.strides());
      if (!agrees(tensor) || !lies_alike || tensor.sizes() != peer.sizes()) return first.size();
    }
  }
  return 1;
}

const CudaKernels& cuda_kernels() {
  static const auto* all = [] {
    auto* kernels = new CudaKernels(attention_kernels());
    kernels->merge(norm_kernels());
    return kernels;
  }();
  return *all;
}

void call_on_host(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const auto own = cuda_kernels().find(handle.schema().name());
  if (own == cuda_kernels().end()) {
    handle.callBoxed(stack);
    return;
  }
  const std::size_t count = handle.schema().arguments().size();
  const Results results = own->second(std::span(*stack).last(count));
  stack->resize(stack->size() - count);
  stack->insert(stack->end(), results.begin(), results.end());
}

void run_on_host(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = handle.schema();
  const std::span arguments = std::span(*stack).last(schema.arguments().size());
  const bool takes_host_tensors =
      schema.name() == "aten::copy_" || schema.name() == "aten::index" || schema.name() == "aten::_index_put_impl_";
  std::string line = schema.name();
  const std::size_t launches = count_launches(line, arguments);
  if (is_timed(line, arguments)) note("wait cudnn");
  if (waits(line, arguments)) line = "wait " + line;
  const bool is_copy_to_host = schema.name() == "aten::copy_" && arguments[0].toTensor().is_cpu();
  Loan loan;
  for (IValue& argument : arguments) {
    if (argument.isDevice()) argument = c10::Device(c10::kCPU);
    for_each_tensor(argument, [&](const Tensor& tensor) {
      TORCH_CHECK(tensor.is_cuda() || tensor.dim() == 0 || takes_host_tensors, schema.name(),
                  " got tensors on two devices");
      line += std::string(" ") + c10::toString(tensor.scalar_type());
      return tensor.is_cuda() ? loan.lend(tensor) : tensor;
    });
  }
  if (rounds_to_tf32(schema.name())) line += " TF32";
  for (std::size_t launch = 0; launch < launches; ++launch) note(line);

  const c10::impl::ExcludeDispatchKeyGuard below(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                 c10::autocast_dispatch_keyset);
  call_on_host(handle, stack);
  loan.take_back();
  for (IValue& result : std::span(*stack).last(schema.returns().size())) {
    if (!is_copy_to_host) for_each_tensor(result, [&](const Tensor& tensor) { return loan.on_gpu(tensor); });
  }
}

void record_stream(const c10::OperatorHandle& /*handle*/, torch::jit::Stack* stack) {
  stack->resize(stack->size() - 2);
}

/// Whatever has a kernel for the CPU gets one for the GPU, and so do the few operators that pick theirs by device, and
/// those that only CUDA fuses.
__attribute__((constructor)) void plug_in_operators() {
  static auto* kernels = new std::vector<c10::RegistrationHandleRAII>;
  const std::set<std::string> by_device = {"aten::copy_", "aten::convolution", "aten::convolution_backward"};
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const auto add = [&](const c10::OperatorName& name, c10::KernelFunction kernel) {
    kernels->push_back(dispatcher.registerImpl(name, c10::DispatchKey::CUDA, std::move(kernel), std::nullopt, nullptr,
                                               "the simulated GPU"));
  };
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = dispatcher.findSchema(name);
    if (!handle || !name.name.starts_with("aten::") || handle->hasKernelForDispatchKey(c10::DispatchKey::CUDA)) {
      continue;
    }
    const bool is_fused = (name.name.starts_with("aten::_foreach_") && !name.overload_name.ends_with("out")) ||
                          (cuda_kernels().contains(name.name) && name.overload_name.empty());
    if (is_fused || handle->hasKernelForDispatchKey(c10::DispatchKey::CPU) || by_device.contains(name.name)) {
      add(name, c10::KernelFunction::makeFromBoxedFunction<&run_on_host>());
    }
  }
  choose_attention_as_cuda_does();
  add({"aten::record_stream", ""}, c10::KernelFunction::makeFromBoxedFunction<&record_stream>());
}

}  // namespace

}  // namespace trainctl::simulated
