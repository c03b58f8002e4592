#include "nn/precision/operator_lists.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace trainctl {
namespace {

constexpr std::string_view aten_namespace = "aten::";

struct Overlay {
  std::map<std::string, bool> is_lower;
  std::vector<c10::RegistrationHandleRAII> kernels;
};

/// Never destroyed, since the dispatcher may go first.
Overlay* overlay() {
  static auto* state = new Overlay;
  return state;
}

void cast(c10::IValue& value, at::ScalarType type) {
  if (value.isTensor()) {
    const Tensor& tensor = value.toTensor();
    // Doubles are left alone, as autocast leaves them.
    if (tensor.defined() && tensor.is_floating_point() && tensor.scalar_type() != at::kDouble) value = tensor.to(type);
  } else if (value.isTensorList()) {
    const c10::impl::GenericList list = value.toList().copy();
    for (std::size_t i = 0; i < list.size(); ++i) {
      c10::IValue item = list.get(i);
      cast(item, type);
      list.set(i, std::move(item));
    }
    value = list;
  }
}

/// What the operator calls in turn is not cast again, so the outermost listed one wins.
template <at::DeviceType Device, bool IsLower>
void run_listed(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const at::ScalarType type = IsLower ? Autocast::type_on(Device) : at::kFloat;
  const NoAutocast inside;
  const std::vector<c10::Argument>& parameters = handle.schema().arguments();
  // Running statistics are updated in place, though no schema says so. They and their weights stay float32.
  const bool has_statistics = std::ranges::count(parameters, "running_mean", &c10::Argument::name) > 0;
  const std::size_t first = stack->size() - parameters.size();
  for (std::size_t i = 0; i < (has_statistics ? 1 : parameters.size()); ++i) {
    const c10::AliasInfo* alias = parameters[i].alias_info();
    if (alias == nullptr || !alias->isWrite()) cast((*stack)[first + i], type);
  }
  handle.callBoxed(stack);
}

template <at::DeviceType Device>
void register_kernel(const std::string& name, c10::DispatchKey key, bool is_lower) {
  const std::vector<std::string> parts = split(name, ".");
  const c10::OperatorName full_name(cat(aten_namespace, parts[0]), parts.size() > 1 ? parts[1] : "");
  c10::KernelFunction kernel = is_lower ? c10::KernelFunction::makeFromBoxedFunction<&run_listed<Device, true>>()
                                        : c10::KernelFunction::makeFromBoxedFunction<&run_listed<Device, false>>();
  overlay()->kernels.push_back(c10::Dispatcher::singleton().registerImpl(
      full_name, key, std::move(kernel), std::nullopt, nullptr, "the precision policy"));
}

}  // namespace

std::vector<std::string> overloads_of(const std::string& name) {
  std::string wanted = name.starts_with(aten_namespace) ? name.substr(aten_namespace.size()) : name;
  // Python's names, which published policies use.
  if (wanted == "iadd") wanted = "add_";
  if (wanted == "truediv") wanted = "div";

  std::vector<std::string> found;
  std::vector<std::string> known;
  for (const c10::OperatorName& candidate : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!candidate.name.starts_with(aten_namespace) || !c10::Dispatcher::singleton().findSchema(candidate)) continue;
    const std::string bare = candidate.name.substr(aten_namespace.size());
    const std::string& overload = candidate.overload_name;
    const std::string full = overload.empty() ? bare : cat(bare, '.', overload);
    if (wanted == bare || wanted == full || (overload.empty() && wanted == bare + ".default")) found.push_back(full);
    known.push_back(wanted.find('.') == std::string::npos ? bare : full);
  }
  std::ranges::sort(found);
  if (!found.empty()) return found;
  std::ranges::sort(known);
  const std::optional<std::string> nearest = closest(wanted, known);
  throw BadValue(in_quotes(name), " is not one of LibTorch's operators; ",
                 nearest ? cat("did you mean ", *nearest, '?') : "write names like conv2d or pow.Tensor_Scalar");
}

void overlay_autocast(const OperatorLists& lists) {
  *overlay() = {};
  for (const std::vector<std::string>* list : {&lists.lower, &lists.fp32}) {
    const bool is_lower = list == &lists.lower;
    for (const std::string& name : *list) {
      for (const std::string& overload : overloads_of(name)) overlay()->is_lower[overload] = is_lower;
    }
  }
  Autocast::has_lists = !overlay()->is_lower.empty();
  for (const auto& [name, is_lower] : overlay()->is_lower) {
    register_kernel<at::kCPU>(name, c10::DispatchKey::AutocastCPU, is_lower);
    register_kernel<at::kCUDA>(name, c10::DispatchKey::AutocastCUDA, is_lower);
  }
}

OperatorScope::OperatorScope(const std::string& name, const Tensor& input) {
  const at::ScalarType lower = Autocast::type_on(input.device().type());
  const auto listed = overlay()->is_lower.find(name);
  if (lower == at::kFloat || listed == overlay()->is_lower.end()) return;
  type_ = listed->second ? lower : at::kFloat;
  inside_.emplace();
}

}  // namespace trainctl
