#include "nn/exported/lifting.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "core/autocast.h"
#include "nn/exported/attention_of_heads.h"
#include "nn/exported/operator_call.h"
#include "nn/layers/activation.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

namespace {

using Form = GraphValue::Kind;

/// Runs one step with autocast off. The step is in a graph of its own, where rewrites find it and fusion stops.
class Float32Region final : public Layer {
 public:
  Float32Region(Graph::Step step, bool widens_inputs) : graph_(step.inputs), widens_inputs_(widens_inputs) {
    graph_.outputs = step.outputs;
    graph_.steps.push_back(std::move(step));
  }

  std::string kind() const override { return "float32"; }
  std::vector<Child> children() const override { return {{"float32", &graph_}}; }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    const Autocast off(context.device.type(), at::kFloat);
    Tensors given = inputs;
    if (widens_inputs_) std::ranges::transform(inputs, given.begin(), widened);
    return graph_.forward(given, context);
  }

 private:
  mutable Graph graph_;
  bool widens_inputs_;
};

Graph::Step in_float32(Graph::Step step, const GraphNode& node) {
  Graph::Step outer{step.name, nullptr, step.inputs, step.outputs};
  const OperatorTraits traits = traits_of(node);
  // A view or a change in place must reach the tensor itself, and not a copy.
  outer.layer = std::make_unique<Float32Region>(std::move(step), !traits.may_alias && traits.written.empty());
  return outer;
}

/// Tuned kernels choose their own memory layout, and make a new tensor where PyTorch changes one in place. That shows
/// only if the graph names strides, or changes memory that another edge sees.
bool depends_on_layout(const ExportedGraph& graph) {
  std::vector<std::string> reads = graph.outputs;
  for (const GraphNode& node : graph.nodes) {
    if (node.operator_name().starts_with("sym_size") || node.operator_name().starts_with("_assert")) continue;
    for (const auto& [key, value] : node.arguments) value.list_edges(reads);
  }
  std::set<std::string> unshared;
  for (const GraphNode& node : graph.nodes) {
    if (node.target.find("stride") != std::string::npos || node.target.find("view.dtype") != std::string::npos) {
      return true;
    }
    const OperatorTraits traits = traits_of(node);
    const auto is_private = [&](const std::string& edge) {
      return unshared.contains(edge) && std::ranges::count(reads, edge) == 1;
    };
    const bool passes_on =
        !node.arguments.empty() && node.results.size() == 1 && is_private(node.arguments[0].second.text);
    for (const std::string& key : traits.written) {
      if (!graph.state.contains(node.argument(key).text) && !is_private(node.argument(key).text)) return true;
    }
    if (!traits.may_alias || passes_on) unshared.insert(node.name);
  }
  return false;
}

void rename_edge(GraphValue& value, const std::string& from, const std::string& to) {
  if (value.kind == Form::edge && value.text == from) value.text = to;
  for (GraphValue& item : value.items) rename_edge(item, from, to);
}

/// Tracing turns an assignment to a buffer into a copy at the end, which would overwrite what the backward pass needs.
/// So the nodes before that copy work on a clone.
ExportedGraph with_assigned_buffers_cloned(ExportedGraph graph) {
  const auto is_assignment = [&](const GraphNode& node) {
    return node.operator_name() == "copy_" && node.tracks_gradient && graph.state.contains(node.argument("self").text);
  };
  const auto assignments = std::find_if_not(graph.nodes.rbegin(), graph.nodes.rend(), is_assignment).base();
  std::set<std::string> buffers;
  for (auto node = assignments; node != graph.nodes.end(); ++node) buffers.insert(node->argument("self").text);
  std::vector<GraphNode> clones;
  for (const std::string& buffer : buffers) {
    const std::string clone = buffer + " cloned";
    for (auto node = graph.nodes.begin(); node != graph.nodes.end(); ++node) {
      for (auto& [key, value] : node->arguments) {
        if (node < assignments || key != "self") rename_edge(value, buffer, clone);
      }
    }
    clones.push_back({.name = clone,
                      .target = "torch.ops.aten.clone.default",
                      .arguments = {{"self", {Form::edge, buffer}}},
                      .results = {{Form::edge, clone}}});
  }
  graph.nodes.insert(graph.nodes.begin(), clones.begin(), clones.end());
  return graph;
}

/// The one value in a list of equal integers.
std::optional<std::int64_t> uniform(const GraphValue& list, std::int64_t otherwise) {
  if (list.kind == Form::none) return otherwise;
  const auto differs = [&](const GraphValue& item) {
    return item.kind != Form::integer || item.integer != list.items[0].integer;
  };
  return list.items.empty() || std::ranges::any_of(list.items, differs) ? std::nullopt
                                                                        : std::optional(list.items[0].integer);
}

/// What nn.ReLU6 is exported as.
bool is_hardtanh_to_6(const GraphNode& node, const std::string& name) {
  return is_among(name, {"hardtanh", "hardtanh_"}) && node.argument("min_val").as_number() == 0 &&
         node.argument("max_val").as_number() == 6;
}

class Lifter {
 public:
  Lifter(const ExportedGraph& exported, Mode mode, const NamedTensors& state)
      : exported_(exported), mode_(mode), may_lift_(!depends_on_layout(exported)) {
    for (const auto& [edge, name] : exported.state) held_[edge] = state.at(name);
  }

  Graph lift() {
    Graph graph(exported_.inputs);
    for (GraphNode node : exported_.nodes) {
      const std::string name = node.operator_name();
      if (name == "_assert_tensor_metadata") continue;
      if (may_lift_ && (name == "view" || name == "_unsafe_view") && node.arguments.size() == 2) {
        node.target = "torch.ops.aten.reshape.default";
        node.arguments[1].first = "shape";
      }
      for (auto& [key, value] : node.arguments) {
        if (key == "sparse" && name.starts_with("embedding")) {
          value.integer = 0;  // The optimizers take dense gradients.
        }
      }
      Graph::Step step{node.module.empty() ? node.name : cat(node.module, '.', node.name)};
      for (const GraphValue& result : node.results) result.list_edges(step.outputs);
      if (may_lift_ && node.tracks_gradient && step.outputs.size() == 1) {
        step.layer = ordinary_layer(node, name, step.inputs);
      }
      if (!step.layer && may_lift_) copy_what_it_changes(node, step.name, graph);
      if (!step.layer) step.layer = make_operator_call(node, held_, step.inputs = {});
      if (std::ranges::any_of(step.inputs, [&](const std::string& edge) { return held_.contains(edge); })) {
        throw BadValue(describe_node(node), " takes a weight for a size");
      }
      graph.steps.push_back(node.is_in_float32 ? in_float32(std::move(step), node) : std::move(step));
    }
    graph.outputs = exported_.outputs;
    for (const std::string& edge : std::set(graph.outputs.begin(), graph.outputs.end())) {
      if (held_.contains(edge)) {
        graph.steps.push_back({edge,
                               std::make_unique<Function>(
                                   "tensor", "", [tensor = held_.at(edge)](const Tensors& /*none*/) { return tensor; }),
                               {},
                               {edge}});
      }
    }
    return graph;
  }

 private:
  /// A tuned kernel's backward pass may read its output, so an operator that works in place is given a copy.
  void copy_what_it_changes(GraphNode& node, const std::string& step_name, Graph& graph) const {
    const auto written = traits_of(node).written;
    for (auto& [key, value] : node.arguments) {
      if (std::ranges::count(written, key) == 0 || held_.contains(value.text)) continue;
      const std::string copy = value.text + " copied";
      auto layer = std::make_unique<Function>("copy", "", [](const Tensors& inputs) { return inputs[0].clone(); });
      graph.steps.push_back({cat(step_name, "_copy_of_", key), std::move(layer), {value.text}, {copy}});
      value.text = copy;
    }
  }

  /// What is known of a float32 tensor that the graph computes; otherwise null.
  const GraphTensor* computed(const GraphValue& value) const {
    const auto tensor = exported_.tensors.find(value.text);
    const bool is_one = value.kind == Form::edge && !held_.contains(value.text) && tensor != exported_.tensors.end() &&
                        tensor->second.dtype == "F32";
    return is_one ? &tensor->second : nullptr;
  }

  /// The argument, if it is one of the model's float32 tensors and has this many dimensions.
  Tensor weight(const GraphNode& node, std::string_view key, std::int64_t dimensions) const {
    const auto tensor = held_.find(node.argument(key).text);
    const bool is_one = tensor != held_.end() && tensor->second.scalar_type() == at::kFloat &&
                        tensor->second.dim() == dimensions && tensor->second.numel() > 0;
    return is_one ? tensor->second : Tensor();
  }

  LayerPtr ordinary_layer(const GraphNode& node, const std::string& name, std::vector<std::string>& inputs) const {
    const GraphTensor* input = node.arguments.empty() ? nullptr : computed(node.arguments[0].second);
    if (input == nullptr || input->shape.size() < 2) return nullptr;
    inputs = {node.arguments[0].second.text};
    const bool is_image = input->shape.size() == 4;
    if (name == "relu" || name == "relu_") return std::make_unique<Relu>();
    if (name == "linear" || (name == "conv2d" && is_image)) return affine_layer(node, name == "linear");
    if (name == "batch_norm") return batch_norm(node);
    if (name == "layer_norm") return layer_norm(node);
    if (is_among(name, {"silu", "silu_"})) return activation_layer(Activation::silu);
    if (is_among(name, {"hardswish", "hardswish_"})) return hardswish_layer();
    if (is_among(name, {"relu6", "relu6_"}) || is_hardtanh_to_6(node, name)) return relu6_layer();
    if (name == "gelu") {
      return activation_layer(node.argument("approximate").text == "tanh" ? Activation::gelu_new : Activation::gelu);
    }
    if (name == "max_pool2d" && is_image) return max_pool(node);
    if (name == "scaled_dot_product_attention" && is_image) return attention(node, *input, inputs);
    if (name == "add.Tensor" || name == "add_.Tensor") {
      const GraphTensor* other = computed(node.argument("other"));
      inputs.push_back(node.argument("other").text);
      return other != nullptr && *other == *input && node.arguments.size() == 2 ? std::make_unique<Add>() : nullptr;
    }
    const double rate = node.argument("p").as_number().value_or(-1);
    if ((name == "dropout" || name == "dropout_") && mode_ == Mode::train && node.argument("train").integer != 0 &&
        rate >= 0 && rate < 1) {
      return std::make_unique<Dropout>(rate);
    }
    if (name == "adaptive_avg_pool2d" && is_image && uniform(node.argument("output_size"), 0) == 1) {
      return std::make_unique<AdaptiveAvgPool2d>(1);
    }
    return nullptr;
  }

  LayerPtr affine_layer(const GraphNode& node, bool is_linear) const {
    const Tensor weights = weight(node, "weight", is_linear ? 2 : 4);
    const Tensor bias = weight(node, "bias", 1);
    if (!weights.defined() ||
        (bias.defined() ? bias.size(0) != weights.size(0) : node.argument("bias").kind != Form::none)) {
      return nullptr;
    }
    if (is_linear) return std::make_unique<Linear>(weights, bias);
    const auto stride = uniform(node.argument("stride"), 1);
    const auto padding = uniform(node.argument("padding"), 0);
    const auto dilation = uniform(node.argument("dilation"), 1);
    const std::int64_t groups = node.argument("groups").integer;
    const std::int64_t kernel = weights.size(2);
    if (stride < 1 || padding < 0 || dilation < 1 || weights.size(3) != kernel) return nullptr;
    if (groups > 1 && weights.size(0) == groups && weights.size(1) == 1) {
      return std::make_unique<Convolution>(weights, bias,
                                           Conv2dOptions{.kernel = kernel,
                                                         .stride = *stride,
                                                         .padding = *padding,
                                                         .bias = bias.defined(),
                                                         .dilation = *dilation,
                                                         .groups = groups});
    }
    const bool is_plain = padding < kernel && dilation == 1 && groups <= 1;
    return is_plain ? std::make_unique<Conv2d>(weights, bias, kernels::ConvGeometry{*stride, *padding}) : nullptr;
  }

  LayerPtr batch_norm(const GraphNode& node) const {
    const kernels::BatchNormState state{weight(node, "weight", 1),        weight(node, "bias", 1),
                                        weight(node, "running_mean", 1),  weight(node, "running_var", 1),
                                        node.argument("momentum").number, node.argument("eps").number};
    const auto fits = [&](const Tensor& tensor) { return tensor.defined() && tensor.numel() == state.weight.numel(); };
    const bool is_whole = fits(state.weight) && fits(state.bias) && fits(state.running_mean) &&
                          fits(state.running_var) && node.argument("momentum").kind == Form::number;
    return is_whole && (node.argument("training").integer != 0) == (mode_ == Mode::train)
               ? std::make_unique<BatchNorm>(state)
               : nullptr;
  }

  LayerPtr layer_norm(const GraphNode& node) const {
    const Tensor weights = weight(node, "weight", 1);
    const Tensor bias = weight(node, "bias", 1);
    if (!weights.defined() || (!bias.defined() && node.argument("bias").kind != Form::none)) return nullptr;
    return std::make_unique<LayerNorm>(weights, bias, node.argument("eps").as_number().value_or(1e-5));
  }

  static LayerPtr max_pool(const GraphNode& node) {
    const auto side = uniform(node.argument("kernel_size"), 0);
    const GraphValue& steps = node.argument("stride");
    const auto stride = steps.kind == Form::list && steps.items.empty() ? side : uniform(steps, side.value_or(0));
    const auto padding = uniform(node.argument("padding"), 0);
    const bool is_plain = side >= 1 && stride >= 1 && padding >= 0 && uniform(node.argument("dilation"), 1) == 1 &&
                          node.argument("ceil_mode").integer == 0;
    return is_plain ? std::make_unique<MaxPool2d>(*side, *stride, *padding) : nullptr;
  }

  LayerPtr attention(const GraphNode& node, const GraphTensor& queries, std::vector<std::string>& inputs) const {
    const GraphTensor* keys = computed(node.argument("key"));
    const GraphTensor* values = computed(node.argument("value"));
    if (keys == nullptr || values == nullptr || *keys != *values || keys->shape.size() != 4) return nullptr;
    GraphTensor expected = queries;
    if (node.argument("enable_gqa").integer != 0) expected.shape[1] = keys->shape[1];
    if (*keys != expected) return nullptr;
    inputs.push_back(node.argument("key").text);
    inputs.push_back(node.argument("value").text);

    const AttentionOfHeads::Options options{
        .dropout = node.argument("dropout_p").as_number().value_or(0),
        .causal = node.argument("is_causal").integer != 0,
        .scale = node.argument("scale").as_number(),
        .sees_through_views = std::ranges::all_of(exported_.nodes, &GraphNode::tracks_gradient)};
    const auto is_computed_option = [&](const auto& argument) {
      return argument.second.kind == Form::edge && !is_among(argument.first, {"query", "key", "value", "attn_mask"});
    };
    if (std::ranges::any_of(node.arguments, is_computed_option) || options.dropout < 0) return nullptr;
    if (const GraphValue& mask = node.argument("attn_mask"); mask.kind == Form::edge) {
      if (held_.contains(mask.text) || options.causal) return nullptr;
      inputs.push_back(mask.text);
    }
    return std::make_unique<AttentionOfHeads>(options);
  }

  const ExportedGraph& exported_;
  Mode mode_;
  bool may_lift_;
  NamedTensors held_;
};

}  // namespace

void require_known_operators(const ExportedGraph& graph) {
  std::set<std::string> seen;
  std::vector<std::string> refusals;
  for (const GraphNode& node : graph.nodes) {
    const std::string refusal = seen.insert(node.target).second ? traits_of(node).refusal : "";
    if (!refusal.empty()) refusals.push_back(cat(describe_node(node), " cannot be run: ", refusal));
  }
  if (!refusals.empty()) throw BadValue(join(refusals, "; "));
}

Graph lift_graph(const ExportedGraph& exported, Mode mode, const NamedTensors& state) {
  require_known_operators(exported);
  return Lifter(mode == Mode::train ? with_assigned_buffers_cloned(exported) : exported, mode, state).lift();
}

}  // namespace trainctl
