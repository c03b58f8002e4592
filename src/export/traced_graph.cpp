#include "export/traced_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/dtype.h"
#include "export/weight_rounding.h"
#include "nn/exported/exported_network.h"

namespace trainctl {
namespace {

using nlohmann::ordered_json;

struct StringSink final : ByteSink {
  void write(std::string_view piece) override { bytes += piece; }
  std::string bytes;
};

ordered_json torch_attribute(std::string_view name) { return {{"torch", name}}; }

ordered_json dtype_json(at::ScalarType type) { return torch_attribute(c10::getDtypeNames(type).first); }

ordered_json value_json(const GraphValue& value) {
  using Kind = GraphValue::Kind;
  constexpr std::array memory_formats = {"contiguous_format", "channels_last", "channels_last_3d", "preserve_format"};
  switch (value.kind) {
    case Kind::none: return nullptr;
    case Kind::edge: return {{"edge", value.text}};
    case Kind::integer: return value.integer;
    case Kind::number:
      return std::isfinite(value.number) ? ordered_json(value.number)
                                         : ordered_json{{"float", std::to_string(value.number)}};
    case Kind::boolean: return value.integer != 0;
    case Kind::text: return value.text;
    case Kind::scalar_type: return dtype_json(scalar_type_named(value.text).value());
    case Kind::memory_format:
      return torch_attribute(
          memory_formats.at(static_cast<std::size_t>(std::clamp<std::int64_t>(value.integer, 1, 4) - 1)));
    case Kind::layout: return torch_attribute("strided");
    case Kind::device: return {{"device", "cpu"}};
    case Kind::list: break;
  }
  ordered_json items = ordered_json::array();
  for (const GraphValue& item : value.items) items.push_back(value_json(item));
  return items;
}

ordered_json node_json(GraphNode node) {
  // Another PyTorch may give a result other strides, which only `reshape` copes with.
  if (node.operator_name() == "view" && node.arguments.size() == 2) {
    node.target = "torch.ops.aten.reshape.default";
    node.arguments[1].first = "shape";
  }
  ordered_json arguments = ordered_json::object();
  for (const auto& [name, value] : node.arguments) arguments[name] = value_json(value);
  const GraphValue results =
      node.results.size() == 1 ? node.results[0] : GraphValue{.kind = GraphValue::Kind::list, .items = node.results};
  return {{"operator", node.target}, {"arguments", arguments}, {"results", value_json(results)}};
}

ordered_json input_json(const std::string& edge, const ExportedNetwork::Input& input) {
  ordered_json entry = {{"edge", edge}, {"dtype", dtype_json(input.type)}, {"shape", input.shape}};
  if (input.role != InputRole::data) entry["fill"] = input.filler();
  return entry;
}

}  // namespace

bool has_traced_graph(const Model& model) {
  if (dynamic_cast<const ExportedNetwork*>(model.root.get()) == nullptr) return false;
  // With no metric but its own loss, its first output does not stand for the targets.
  const bool gives_features = model.own_loss == OwnLossUse::whole && model.objective->metrics().size() == 1;
  const bool has_heads = model.outputs.empty() || model.objective->export_files().contains("heads.json");
  return !model.has_own_architecture && has_heads && !gives_features;
}

Assets traced_graph_files(const Model& model, const StoredTensors& weights) {
  const auto& network = dynamic_cast<const ExportedNetwork&>(*model.root);
  const ExportedGraph& graph = network.eval_graph();
  NamedTensors tensors;
  for (const OwnTensor& own : network.tensors()) tensors[own.name] = own.tensor;

  ordered_json written = {{"inputs", ordered_json::array()},
                          {"tensors", ordered_json::array()},
                          {"nodes", ordered_json::array()},
                          {"outputs", graph.outputs}};
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    written["inputs"].push_back(input_json(graph.inputs[i], network.inputs()[i]));
  }
  WeightRounding exact(ExportDtype::fp32, ExportDtype::fp32);
  StoredTensors constants;
  for (const auto& [edge, name] : graph.state) {
    const Tensor& tensor = tensors.at(name);
    written["tensors"].push_back({{"edge", edge}, {"name", name}, {"dtype", dtype_json(tensor.scalar_type())}});
    if (!weights.contains(name)) constants[name] = exact.rounded(name, tensor);
  }
  for (const GraphNode& node : graph.nodes) {
    if (node.operator_name() != "_assert_tensor_metadata") written["nodes"].push_back(node_json(node));
  }

  StringSink sink;
  SafetensorsWriter(constants, {{"format", "pt"}}).write(sink);
  return {{traced_graph_file, written.dump() + '\n'}, {traced_constants_file, std::move(sink.bytes)}};
}

}  // namespace trainctl
