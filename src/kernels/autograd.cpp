#include "kernels/autograd.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "kernels/cpu/memory.h"
#include "kernels/saved_activations.h"

namespace trainctl::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Closure : torch::CustomClassHolder {
  const char* name = nullptr;
  Tensor output;
  Backward backward;
  Recompute again;
  c10::SmallVector<std::size_t, 4> tracked;  ///< Positions of the inputs that need a gradient.
};

struct TunedKernel : torch::autograd::Function<TunedKernel> {
  static Tensor forward(AutogradContext* context, at::TensorList /*tracked*/,
                        const c10::intrusive_ptr<Closure>& closure) {
    context->saved_data["closure"] = c10::IValue::make_capsule(closure);
    return std::move(closure->output);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    // Taken out of the context, so that the activations it holds are freed as soon as they have been used.
    const auto closure =
        c10::static_intrusive_pointer_cast<Closure>(std::move(context->saved_data.at("closure")).toCapsule());
    const Span span(Work::kernel, closure->name);
    Tensors all = closure->backward(grads[0]);
    variable_list result;
    for (const std::size_t position : closure->tracked) result.push_back(std::move(all[position]));
    result.emplace_back();  // For the closure argument.
    return result;
  }
};

/// Empty unless the kernel that made `tensor` can make it again.
Recompute recomputation_of(const Tensor& tensor) {
  const auto* node = dynamic_cast<const torch::autograd::CppNode<TunedKernel>*>(tensor.grad_fn().get());
  if (node == nullptr) return {};
  const c10::IValue& held = node->ctx_.saved_data.at("closure");
  return held.isCapsule() ? c10::static_intrusive_pointer_cast<Closure>(held.toCapsule())->again : Recompute();
}

}  // namespace

Tensor with_gradient(const char* name, const Tensor& output, const Tensors& inputs, Backward backward,
                     Recompute again) {
  if (!at::GradMode::is_enabled() || std::ranges::none_of(inputs, needs_gradient)) return output;
  auto closure = c10::make_intrusive<Closure>();
  closure->name = name;
  closure->output = output.tensor_data();
  closure->backward = std::move(backward);
  closure->again = std::move(again);
  Tensors tracked;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (!needs_gradient(inputs[position])) continue;
    tracked.push_back(inputs[position]);
    closure->tracked.push_back(position);
  }
  return TunedKernel::apply(at::TensorList(tracked), closure);
}

Recompute kept(const Tensor& input, const Tensor& prepared) {
  if (Recompute again = recomputation_of(input)) {
    if (prepared.is_alias_of(input)) return again;
    const bool is_narrowed = input.scalar_type() == at::kFloat && prepared.scalar_type() == at::kBFloat16;
    if (is_narrowed && prepared.strides() == input.strides()) {
      return [again] { return converted(again(), at::kBFloat16); };
    }
  }
  return [saved = as_saved(prepared), type = prepared.scalar_type()] { return converted(saved, type); };
}

Tensors gradients_for(const Tensor& output, const Tensor& grad, const Tensors& inputs) {
  variable_list tracked;
  std::ranges::copy_if(inputs, std::back_inserter(tracked), needs_gradient);
  constexpr bool allows_unused = true;
  const variable_list found = torch::autograd::grad({output}, tracked, {grad}, false, false, allows_unused);
  auto next = found.begin();
  Tensors gradients;
  for (const Tensor& input : inputs) gradients.push_back(needs_gradient(input) ? *next++ : Tensor());
  return gradients;
}

}  // namespace trainctl::kernels
