#include "nn/exported/exported_network.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/machine.h"
#include "core/autocast.h"
#include "core/device.h"
#include "core/dtype.h"
#include "kernels/random_fill.h"
#include "nn/exported/lifting.h"

namespace trainctl {

namespace {

Tensor tensor_of(const ExportedTensor& exported) {
  const StoredTensor& stored = exported.stored;
  const auto type = scalar_type_named(stored.dtype);
  if (!type || (exported.is_trained && type != at::kFloat)) {
    throw BadValue("the parameter ", exported.name, " is ", stored.dtype, ", but training needs model.float()");
  }
  double count = 1;
  for (const std::int64_t length : stored.shape) count *= static_cast<double>(length);
  require_memory(4 * count, exported.name, "make the model smaller");
  const Tensor tensor = at::zeros(stored.shape, *type);
  stored.bytes.read(0, {static_cast<char*>(tensor.data_ptr()), stored.bytes.size()});
  return tensor.requires_grad_(exported.is_trained);
}

/// Integers that a narrower type cannot hold would wrap around.
Tensor converted(const Tensor& values, at::ScalarType type) {
  Tensor result = values.to(type);
  const bool is_narrowed = values.scalar_type() == at::kLong && type != at::kLong && c10::isIntegralType(type, false);
  if (!is_narrowed || result.to(at::kLong).equal(values)) return result;
  throw Error(ExitCode::bad_data, "model: takes an input as ", c10::getDtypeNames(type).first,
              ", but gets integers from ", values.min().item<std::int64_t>(), " to ", values.max().item<std::int64_t>(),
              "; correct the data, or export the model with an example of int64");
}

/// Undefined if the batch has none.
Tensor beside_inputs(InputRole role, const Context& context) {
  if (role == InputRole::targets) return context.targets != nullptr ? *context.targets : Tensor();
  return context.side_input(role == InputRole::attention_mask ? "attention_mask" : "token_type_ids");
}

}  // namespace

ExportedNetwork::ExportedNetwork(const ExportedModel& model, std::vector<Input> inputs,
                                 std::optional<std::vector<std::int64_t>> output_shape,
                                 std::optional<std::int64_t> padding_id)
    : inputs_(std::move(inputs)),
      eval_graph_(model.eval),
      output_shape_(std::move(output_shape)),
      padding_id_(padding_id),
      may_lack_float32_regions_(model.uses_transformers && !model.record) {
  NamedTensors state;
  for (const ExportedTensor& exported : model.tensors) {
    state[exported.name] = exported.same_as.empty() ? tensor_of(exported) : state.at(exported.same_as);
    tensors_.push_back({exported.name, state[exported.name], exported.in_state_dict});
  }
  train_ = std::make_unique<Graph>(lift_graph(model.train, Mode::train, state));
  eval_ = std::make_unique<Graph>(lift_graph(model.eval, Mode::eval, state));
}

Tensors ExportedNetwork::forward(const Tensors& inputs, const Context& context) {
  if (may_lack_float32_regions_ && Autocast::type_on(context.device.type()) != at::kFloat) {
    throw Error(ExitCode::bad_recipe,
                "model: its file does not say which parts of a transformers model must run in "
                "float32; set precision=fp32, or ",
                export_remedy);
  }
  return padding_id_ ? run_on_text(inputs[0], *padding_id_, context) : run_graph(inputs, context);
}

Tensors ExportedNetwork::run_on_text(const Tensor& ids, std::int64_t padding_id, const Context& context) {
  const std::int64_t width = ids.size(1);
  const std::int64_t length = c10::multiply_integers(inputs_[0].shape);
  const auto padded = [&](const Tensor& rows, std::int64_t filler) {
    return at::constant_pad_nd(rows, {0, length - width}, filler);
  };
  const Tensor mask = context.side_input("attention_mask");
  const Tensor types = context.side_input("token_type_ids");
  const Tensor is_token = padded(mask.defined() ? mask : at::ones(ids.sizes(), ids.options().dtype(at::kBool)), 0);
  NamedTensors side = context.side != nullptr ? *context.side : NamedTensors();
  side["attention_mask"] = is_token;
  if (types.defined()) side["token_type_ids"] = padded(types, 0);
  Tensor targets = beside_inputs(InputRole::targets, context);
  if (width < length && targets.defined() && targets.dim() == 2) targets = padded(targets, ignored_target);

  Context whole = context;
  whole.side = &side;
  whole.targets = &targets;
  Tensors outputs = run_graph({padded(ids, 0).masked_fill(is_token.logical_not(), padding_id)}, whole);
  if (width < length && output_shape_ && outputs[0].dim() == 3) outputs[0] = outputs[0].slice(1, 0, width).contiguous();
  return outputs;
}

Tensors ExportedNetwork::run_graph(const Tensors& inputs, const Context& context) {
  Tensors given;
  std::size_t next = 0;
  for (const Input& input : inputs_) {
    std::vector<std::int64_t> shape = input.shape;
    shape.insert(shape.begin(), inputs[0].size(0));
    Tensor source = input.role == InputRole::data ? inputs[next++] : beside_inputs(input.role, context);
    if (!input.side_name.empty()) source = context.side_input(input.side_name);
    const auto options = at::TensorOptions(input.type).device(context.device);
    given.push_back(source.defined()
                        ? moved_to(converted(source, input.type), context.device).reshape(shape).contiguous()
                        : at::full(shape, input.filler(), options));
  }
  // Random operators draw from LibTorch's generator. Seeding it makes them a function of the clock too.
  kernels::seed_library(context.device, context.key);
  Tensors outputs = (context.mode == Mode::train ? train_ : eval_)->forward(given, context);
  // `squeeze()` also takes the batch's dimension from a batch of one.
  if (output_shape_ && inputs[0].size(0) == 1 && outputs[0].sizes().equals(*output_shape_)) {
    outputs[0] = outputs[0].unsqueeze(0);
  }
  return outputs;
}

}  // namespace trainctl
