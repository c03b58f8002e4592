#include "kernels/cpu/onednn.h"

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>

#include "kernels/cpu/threads.h"

namespace trainctl::kernels::onednn {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine instance(dnnl::engine::kind::cpu, 0);
  return instance;
}

dnnl::stream& stream() {
  thread_local dnnl::stream instance(engine());
  return instance;
}

memory::data_type type_of(const Tensor& tensor) {
  return tensor.scalar_type() == at::kBFloat16 ? memory::data_type::bf16 : memory::data_type::f32;
}

memory::desc layout(const Tensor& tensor, Tag tag) {
  return tensor.defined() ? memory::desc(tensor.sizes().vec(), type_of(tensor), tag) : memory::desc();
}

/// In whatever order the primitive likes.
memory::desc weights_like(const Tensor& typed, const Tensor& weight) {
  return {weight.sizes().vec(), type_of(typed), Tag::any};
}

Tensor buffer_for(const memory::desc& desc) {
  return empty_floats({static_cast<std::int64_t>((desc.get_size() + 3) / 4)});
}

dnnl::primitive_attr attributes(bool relu) {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (relu) {
    dnnl::post_ops ops;
    ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    attr.set_post_ops(ops);
  }
  return attr;
}

struct Argument {
  int slot;
  const Tensor& tensor;
  Tag tag;
};

/// A primitive and its arguments. One that the primitive wants in another layout is reordered on the way in or out.
class Plan {
 public:
  Plan(const dnnl::primitive_desc& descriptor, std::span<const Argument> arguments) : primitive_(descriptor) {
    for (const Argument& argument : arguments) {
      Binding& binding = bindings_.emplace_back();
      if (!argument.tensor.defined()) continue;
      binding.ours = memory(layout(argument.tensor, argument.tag), engine(), DNNL_MEMORY_NONE);
      const memory::desc wanted = descriptor.query_md(dnnl::query::exec_arg_md, argument.slot);
      if (wanted == binding.ours.get_desc()) {
        slots_[argument.slot] = binding.ours;
        continue;
      }
      binding.theirs = memory(wanted, engine(), DNNL_MEMORY_NONE);
      slots_[argument.slot] = binding.theirs;
      const bool is_output = &argument == &arguments.back();
      binding.reorder =
          is_output ? dnnl::reorder(binding.theirs, binding.ours) : dnnl::reorder(binding.ours, binding.theirs);
    }
    scratch_ = memory(descriptor.scratchpad_desc(), engine(), DNNL_MEMORY_NONE);
    slots_[DNNL_ARG_SCRATCHPAD] = scratch_;
  }

  /// The last argument is the output.
  void run(std::span<const Argument> arguments) {
    Tensors buffers;
    const auto allocate = [&](const memory& target) {
      target.set_data_handle(buffers.emplace_back(buffer_for(target.get_desc())).data_ptr());
    };
    allocate(scratch_);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      Binding& binding = bindings_[i];
      if (binding.ours) binding.ours.set_data_handle(arguments[i].tensor.data_ptr());
      if (binding.theirs) allocate(binding.theirs);
      if (binding.theirs && i + 1 < arguments.size()) binding.reorder.execute(stream(), binding.ours, binding.theirs);
    }
    primitive_.execute(stream(), slots_);
    if (Binding& output = bindings_.back(); output.theirs) output.reorder.execute(stream(), output.theirs, output.ours);
    stream().wait();
  }

 private:
  struct Binding {
    memory ours;
    memory theirs;
    dnnl::reorder reorder;
  };

  dnnl::primitive primitive_;
  std::vector<Binding> bindings_;
  memory scratch_;
  std::unordered_map<int, memory> slots_;
};

/// Runs the plan for these shapes and `settings`, making it with `describe` the first time.
void execute(std::initializer_list<Argument> arguments, std::initializer_list<std::int64_t> settings,
             c10::function_ref<dnnl::primitive_desc()> describe) {
  constexpr std::size_t most_plans = 1024;
  thread_local std::map<std::vector<std::int64_t>, Plan> plans;
  std::vector<std::int64_t> key(settings);
  for (const auto& [slot, tensor, tag] : arguments) {
    if (!tensor.defined()) continue;
    key.insert(key.end(), {-slot, static_cast<std::int64_t>(tag), tensor.element_size()});
    key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
  }
  auto plan = plans.find(key);
  if (plan == plans.end()) {
    if (plans.size() == most_plans) plans.clear();
    plan = plans.try_emplace(std::move(key), describe(), arguments).first;
  }
  plan->second.run(arguments);
}

memory::dims twice(std::int64_t value) { return {value, value}; }

dnnl::convolution_forward::primitive_desc forward_descriptor(const Tensor& input, const Tensor& weight,
                                                             const Tensor& bias, const Tensor& output,
                                                             ConvGeometry geometry, bool relu) {
  return {engine(),
          dnnl::prop_kind::forward_training,
          dnnl::algorithm::convolution_direct,
          layout(input, Tag::nhwc),
          weights_like(input, weight),
          layout(bias, Tag::a),
          layout(output, Tag::nhwc),
          twice(geometry.stride),
          twice(geometry.padding),
          twice(geometry.padding),
          attributes(relu)};
}

/// The two backward primitives take their tensors in the same order.
template <class Primitive>
dnnl::primitive_desc backward_descriptor(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                         ConvGeometry geometry) {
  return typename Primitive::primitive_desc(
      engine(), dnnl::algorithm::convolution_direct, layout(input, Tag::nhwc),
      weights_like(std::is_same_v<Primitive, dnnl::convolution_backward_data> ? input : weight, weight),
      layout(grad, Tag::nhwc), twice(geometry.stride), twice(geometry.padding), twice(geometry.padding),
      forward_descriptor(input, weight, {}, grad, geometry, false), attributes(false));
}

}  // namespace

BfloatUnit bfloat_unit() {
  const auto has = [](dnnl::cpu_isa wanted) {
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & static_cast<unsigned>(wanted)) ==
           static_cast<unsigned>(wanted);
  };
  if (has(dnnl::cpu_isa::avx512_core_amx)) return BfloatUnit::tiles;
  return has(dnnl::cpu_isa::avx512_core_bf16) ? BfloatUnit::vectors : BfloatUnit::none;
}

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, bool relu, at::ScalarType type) {
  const auto order = [](const Tensor& matrix) { return matrix.is_contiguous() ? Tag::ab : Tag::ba; };
  Tensor output = empty_of(type, {a.size(0), b.size(1)});
  const Tensor row = bias.defined() ? bias.tensor_data().unsqueeze(0) : Tensor();
  execute({{DNNL_ARG_SRC, a, order(a)},
           {DNNL_ARG_WEIGHTS, b, order(b)},
           {DNNL_ARG_BIAS, row, Tag::ab},
           {DNNL_ARG_DST, output, Tag::ab}},
          {relu ? 1 : 0}, [&]() -> dnnl::primitive_desc {
            // oneDNN reads a float32 matrix of rows in place, which for a large one is up to three times as slow as
            // reordering it first.
            const bool reorders =
                b.is_contiguous() && b.scalar_type() == at::kFloat && b.numel() > 1 << 20 && a.size(0) >= 256;
            return dnnl::matmul::primitive_desc(engine(), layout(a, order(a)),
                                                layout(b, reorders ? Tag::any : order(b)), layout(row, Tag::ab),
                                                layout(output, Tag::ab), attributes(relu));
          });
  return output;
}

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, ConvGeometry geometry, bool relu) {
  const auto length = [&](int axis) { return geometry.output_length(input.size(axis), weight.size(axis)); };
  Tensor output = empty_of(input.scalar_type(), {input.size(0), weight.size(0), length(2), length(3)}, channels_last);
  execute({{DNNL_ARG_SRC, input, Tag::nhwc},
           {DNNL_ARG_WEIGHTS, weight, Tag::oihw},
           {DNNL_ARG_BIAS, bias, Tag::a},
           {DNNL_ARG_DST, output, Tag::nhwc}},
          {geometry.stride, geometry.padding, relu ? 1 : 0},
          [&]() -> dnnl::primitive_desc { return forward_descriptor(input, weight, bias, output, geometry, relu); });
  return output;
}

Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  Tensor output = empty_of(input.scalar_type(), input.sizes(), channels_last);
  execute({{DNNL_ARG_DIFF_DST, grad, Tag::nhwc},
           {DNNL_ARG_WEIGHTS, weight, Tag::oihw},
           {DNNL_ARG_DIFF_SRC, output, Tag::nhwc}},
          {geometry.stride, geometry.padding},
          [&] { return backward_descriptor<dnnl::convolution_backward_data>(grad, input, weight, geometry); });
  return output;
}

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight, ConvGeometry geometry) {
  Tensor output = empty_floats(weight.sizes());
  execute({{DNNL_ARG_DIFF_DST, grad, Tag::nhwc},
           {DNNL_ARG_SRC, input, Tag::nhwc},
           {DNNL_ARG_DIFF_WEIGHTS, output, Tag::oihw}},
          {geometry.stride, geometry.padding},
          [&] { return backward_descriptor<dnnl::convolution_backward_weights>(grad, input, weight, geometry); });
  return output;
}

}  // namespace trainctl::kernels::onednn
