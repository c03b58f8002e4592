#include "nn/exported/operator_call.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cmath>

#include "base/error.h"
#include "core/autocast.h"
#include "core/device.h"
#include "core/dtype.h"
#include "nn/exported/size_arithmetic.h"

namespace trainctl {

namespace {

using c10::IValue;
using c10::TypeKind;
using Form = GraphValue::Kind;

constexpr std::string_view aten_prefix = "torch.ops.aten.";

std::optional<c10::OperatorHandle> find_operator(const std::string& target) {
  const std::vector<std::string> parts = split(target, ".");
  if (!target.starts_with(aten_prefix) || parts.size() != 5) return std::nullopt;
  return c10::Dispatcher::singleton().findSchema({"aten::" + parts[3], parts[4] == "default" ? "" : parts[4]});
}

c10::TypePtr without_optional(const c10::TypePtr& type) {
  return type->kind() == TypeKind::OptionalType ? type->containedType(0) : type;
}

/// An operator can reach a file or the terminal only through text. These are the names of text that picks a method.
bool leaves_tensors(const c10::FunctionSchema& schema) {
  constexpr std::string_view harmless =
      " approximate assert_msg driver equation indexing interpolation layout mode norm ord p padding pad_mode "
      "padding_side reduce rounding_mode side UPLO ";
  return std::ranges::any_of(schema.arguments(), [&](const c10::Argument& argument) {
    const TypeKind kind = without_optional(argument.type())->kind();
    return kind == TypeKind::StorageType ||
           (kind == TypeKind::StringType && harmless.find(cat(' ', argument.name(), ' ')) == std::string_view::npos);
  });
}

/// A number as the operator's schema wants it. Python passes numbers for tensors too.
IValue converted(const at::Scalar& number, TypeKind wanted) {
  if (wanted == TypeKind::TensorType) return at::native::wrapped_scalar_tensor(number);
  if (wanted == TypeKind::FloatType || wanted == TypeKind::SymFloatType) return number.toDouble();
  if (wanted == TypeKind::BoolType || wanted == TypeKind::SymBoolType) return number.toBool();
  return wanted == TypeKind::NumberType ? IValue(number) : IValue(number.toLong());
}

constexpr double largest_half = 65504;
constexpr double largest_bfloat16 = 0x1.FEp127;

double largest_of(at::ScalarType lower_type) { return lower_type == at::kHalf ? largest_half : largest_bfloat16; }

/// Whether a number only stands for "beyond all others": it is near float32's limit, or is large and fills or bounds.
bool is_mask_value(const GraphNode& node, const std::string& name, const GraphValue& value) {
  const double size = std::abs(value.as_number().value_or(0));
  const bool fills = name == "fill_value" || name == "min" || name == "max" ||
                     (name == "value" && !node.operator_name().starts_with("addc")) ||
                     node.operator_name().starts_with("where");
  return std::isfinite(size) && size > (fills ? largest_half : largest_bfloat16 / 4);
}

/// An argument: a constant, one of the layer's inputs, or a list of such.
struct Argument {
  IValue constant;
  std::optional<std::size_t> input;
  TypeKind wanted = TypeKind::TensorType;
  c10::TypePtr item_type;
  std::vector<Argument> items;

  IValue value(const Tensors& inputs, at::Device device) const {
    if (constant.isDevice()) return device;
    if (input) {
      return wanted == TypeKind::TensorType ? IValue(inputs[*input]) : converted(inputs[*input].item(), wanted);
    }
    if (!item_type) return constant;
    c10::impl::GenericList list(item_type);
    list.reserve(items.size());
    for (const Argument& item : items) list.push_back(item.value(inputs, device));
    return list;
  }
};

class OperatorCall final : public Layer {
 public:
  OperatorCall(const GraphNode& node, const NamedTensors& held, std::vector<std::string>& inputs)
      : handle_(find_operator(node.target).value()),
        place_(describe_node(node)),
        kind_(split(node.target, ".")[3]),
        attention_mask_(handle_.schema().argumentIndexWithName("attn_mask")),
        results_(node.results),
        tracks_gradient_(node.tracks_gradient) {
    const std::vector<c10::Argument>& parameters = handle_.schema().arguments();
    for (const auto& [key, value] : node.arguments) {
      if (std::ranges::count(parameters, key, &c10::Argument::name) == 0) {
        throw BadValue(place_, " has the unknown argument ", key);
      }
    }
    for (const c10::Argument& parameter : parameters) {
      GraphValue value = node.argument(parameter.name());
      if (value.kind == Form::none && parameter.default_value() && parameter.type()->kind() != TypeKind::OptionalType) {
        arguments_.push_back({*parameter.default_value()});
      } else if (std::ranges::count(node.arguments, parameter.name(), [](const auto& given) { return given.first; }) ==
                 0) {
        arguments_.push_back({parameter.default_value().value_or(IValue())});
      } else {
        if (value.kind == Form::integer && parameter.N()) {
          value = {.kind = Form::list, .items = std::vector(static_cast<std::size_t>(*parameter.N()), value)};
        }
        arguments_.push_back(bind(parameter.name(), value, parameter.type(), held, inputs));
        if (is_mask_value(node, parameter.name(), value)) {
          mask_values_.emplace_back(arguments_.size() - 1, *value.as_number());
        }
      }
    }
  }

  void use_running_statistics() {
    for (const char* name : {"training", "use_input_stats"}) {
      if (const auto index = handle_.schema().argumentIndexWithName(name)) arguments_[*index] = {false};
    }
  }

  std::string kind() const override { return kind_; }
  std::vector<OwnTensor> tensors() const override { return held_; }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    const at::AutoGradMode gradients(tracks_gradient_ && at::GradMode::is_enabled());
    try {
      torch::jit::Stack stack;
      stack.reserve(arguments_.size());
      for (const Argument& argument : arguments_) stack.push_back(argument.value(inputs, context.device));
      if (!mask_values_.empty()) saturate_mask_values(stack);
      if (attention_mask_ && stack[*attention_mask_].isTensor()) {
        stack[*attention_mask_] = saturated_attention_mask(stack[*attention_mask_].toTensor(), context.device);
      }
      handle_.callBoxed(stack);
      Tensors outputs;
      for (std::size_t i = 0; i < results_.size(); ++i) {
        take(results_[i], i < stack.size() ? stack[i] : IValue(), outputs);
      }
      return outputs;
    } catch (const c10::Error& error) {
      if (is_out_of_memory(std::current_exception())) throw;
      throw Error(ExitCode::bad_data, "model: ", place_, " failed: ", split(error.msg(), "\n")[0],
                  "; check that the model takes this data in Python");
    }
  }

 private:
  /// The tracer wrote float32's `finfo(x.dtype).min` into the graph, and autocast may have given x another type since.
  void saturate_mask_values(torch::jit::Stack& stack) const {
    const auto is_lower = [](const IValue& value) {
      return value.isTensor() && value.toTensor().defined() &&
             c10::isReducedFloatingType(value.toTensor().scalar_type());
    };
    const auto lower = std::ranges::find_if(stack, is_lower);
    const auto result_type = handle_.schema().argumentIndexWithName("dtype");
    if (lower == stack.end() || (result_type && !stack[*result_type].isNone())) return;
    const double largest = largest_of(lower->toTensor().scalar_type());
    for (const auto& [index, number] : mask_values_) {
      const TypeKind wanted = stack[index].isTensor() ? TypeKind::TensorType : TypeKind::NumberType;
      stack[index] = converted(std::clamp(number, -largest, largest), wanted);
    }
  }

  Argument bind(const std::string& name, const GraphValue& value, const c10::TypePtr& declared,
                const NamedTensors& held, std::vector<std::string>& inputs) {
    constexpr std::array formats = {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast,
                                    at::MemoryFormat::ChannelsLast3d, at::MemoryFormat::Preserve};
    const c10::TypePtr type = without_optional(declared);
    switch (value.kind) {
      case Form::none: return {};
      case Form::integer: return {converted(value.integer, type->kind())};
      case Form::number: return {converted(value.number, type->kind())};
      case Form::boolean: return {converted(value.integer != 0, type->kind())};
      case Form::text: return {value.text};
      case Form::scalar_type: return {scalar_type_named(value.text).value()};
      case Form::memory_format:
        return {formats.at(static_cast<std::size_t>(std::clamp<std::int64_t>(value.integer, 1, 4) - 1))};
      case Form::layout: return {at::kStrided};
      case Form::device: return {at::Device(at::kCPU)};
      case Form::edge:
        if (const auto tensor = held.find(value.text); tensor != held.end()) {
          return {held_.emplace_back(name, tensor->second).tensor};
        }
        inputs.push_back(value.text);
        return {.input = inputs.size() - 1, .wanted = type->kind()};
      case Form::list: break;
    }
    if (type->kind() != TypeKind::ListType) throw BadValue(place_, " has a list where its operator takes one value");
    Argument list{.item_type = type->containedType(0)};
    for (const GraphValue& item : value.items) list.items.push_back(bind(name, item, list.item_type, held, inputs));
    return list;
  }

  static void take(const GraphValue& result, const IValue& value, Tensors& outputs) {
    if (result.kind == Form::edge) {
      outputs.push_back(value.isTensor() ? value.toTensor() : number_tensor(value.toScalar()));
    }
    if (result.kind != Form::list) return;
    TORCH_CHECK(value.toListRef().size() == result.items.size(),
                "it gave another number of results than when it was exported");
    for (std::size_t i = 0; i < result.items.size(); ++i) take(result.items[i], value.toListRef()[i], outputs);
  }

  c10::OperatorHandle handle_;
  std::string place_;
  std::string kind_;
  std::vector<Argument> arguments_;
  std::vector<std::pair<std::size_t, double>> mask_values_;  ///< Each with its place among the arguments.
  std::optional<int> attention_mask_;                        ///< Its place among the arguments.
  std::vector<GraphValue> results_;
  std::vector<OwnTensor> held_;
  bool tracks_gradient_;
};

}  // namespace

OperatorTraits traits_of(const GraphNode& node) {
  if (is_size_arithmetic(node.target)) return {};
  if (node.target.starts_with("torch.ops.higher_order.")) {
    return {"control flow, and regions that turn autocast on, are not supported"};
  }
  const auto handle = find_operator(node.target);
  if (!handle) {
    return {node.target.starts_with(aten_prefix) ? "this LibTorch does not have it"
                                                 : "it is not one of PyTorch's own tensor operators"};
  }
  const c10::FunctionSchema& schema = handle->schema();
  if (leaves_tensors(schema)) return {"it reaches beyond tensors"};
  OperatorTraits traits;
  for (const c10::Argument& argument : schema.arguments()) {
    if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) traits.written.push_back(argument.name());
  }
  // Dropout hands its input back when it has nothing to do, though its schema does not say so.
  traits.may_alias =
      schema.name().find("dropout") != std::string::npos || schema.name() == "aten::type_as" ||
      schema.name() == "aten::einsum" ||
      std::ranges::any_of(schema.returns(), [](const c10::Argument& result) { return result.alias_info() != nullptr; });
  return traits;
}

LayerPtr make_operator_call(const GraphNode& node, const NamedTensors& held, std::vector<std::string>& inputs) {
  if (is_size_arithmetic(node.target)) return make_size_arithmetic(node, inputs);
  try {
    return std::make_unique<OperatorCall>(node, held, inputs);
  } catch (const BadValue&) {
    throw;
  } catch (const std::exception&) {
    throw BadValue(describe_node(node), " has an argument that is out of range");
  }
}

Tensor saturated_attention_mask(const Tensor& mask, at::Device device) {
  const at::ScalarType lower_type = Autocast::type_on(device.type());
  if (lower_type == at::kFloat || mask.scalar_type() != at::kFloat) return mask;
  const NoAutocast exact;
  return mask.where(mask.isinf(), mask.clamp_min(-largest_of(lower_type)));
}

void use_running_statistics(Layer& call) { dynamic_cast<OperatorCall&>(call).use_running_statistics(); }

}  // namespace trainctl
