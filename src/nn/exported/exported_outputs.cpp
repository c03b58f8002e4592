#include "nn/exported/exported_outputs.h"

#include <functional>
#include <limits>

#include "base/error.h"
#include "nn/exported/graph_flow.h"

namespace trainctl {
namespace {

using Edges = std::vector<std::string>;

/// Empty if no output has dimensions.
std::string first_output(const ExportedGraph& graph) {
  const auto has_dimensions = [&](const std::string& edge) { return !graph.tensors.at(edge).shape.empty(); };
  const auto found = std::ranges::find_if(graph.outputs, has_dimensions);
  return found == graph.outputs.end() ? "" : *found;
}

/// One graph's outputs, and what they depend on.
class Outputs {
 public:
  Outputs(const ExportedGraph& graph, const std::vector<InputRole>& roles, int version)
      : first(first_output(graph)), graph_(graph), flow_(graph) {
    for (std::size_t i = 0; i < roles.size(); ++i) {
      if (roles[i] == InputRole::targets) targets_.push_back(graph.inputs[i]);
    }
    for (const std::string& edge : graph.outputs) {
      const GraphTensor& tensor = graph.tensors.at(edge);
      // A single float without a gradient is a metric.
      if (tensor.shape.empty() && tensor.is_float() && (version == 1 || !weights_behind(edge).empty())) {
        losses.push_back(edge);
      }
    }
    const auto total =
        version == 1 ? losses.end() : std::ranges::find_if(losses, std::bind_front(&Outputs::is_total, this));
    if (!losses.empty()) loss = total == losses.end() ? losses[0] : *total;
  }

  bool depends_on_targets(const std::string& edge) const {
    const GraphFlow::Edges sources = flow_.value_sources(edge);
    return std::ranges::any_of(targets_, [&](const std::string& input) { return sources.contains(input); });
  }

  /// The model's tensors that a gradient reaches from it.
  std::set<std::string> weights_behind(const std::string& edge) const {
    return flow_.tensors_among(flow_.gradient_sources(edge));
  }

  /// Whether every other loss is a term of it.
  bool is_total(const std::string& edge) const {
    const GraphFlow::Edges terms = flow_.gradient_sources(edge);
    return std::ranges::all_of(losses,
                               [&](const std::string& other) { return other == edge || terms.contains(other); });
  }

  Edges used(ReturnedLoss use) const {
    Edges edges;
    if (!first.empty()) edges.push_back(first);
    if (use != ReturnedLoss::ignored && !loss.empty()) edges.push_back(loss);
    if (edges.empty()) throw BadKey("", "returns neither scores nor a loss; make forward return one of them");
    return edges;
  }

  /// Counted from 1, for messages.
  std::ptrdiff_t position(const std::string& edge) const {
    return std::ranges::find(graph_.outputs, edge) - graph_.outputs.begin() + 1;
  }

  std::string first;
  Edges losses;
  std::string loss;  ///< Empty if there is none.

 private:
  const ExportedGraph& graph_;
  GraphFlow flow_;
  Edges targets_;
};

ReturnedLoss use_of_loss(const Outputs& outputs, const ExportedSettings& settings, bool names_loss, bool weighs_classes,
                         int version) {
  const bool has_loss_keys = names_loss || weighs_classes;
  if (settings.returned_loss) {
    if (outputs.loss.empty()) {
      throw BadKey("returned_loss", "the model returns no single float with a gradient; remove this key");
    }
    if (settings.returned_loss == ReturnedLoss::whole && has_loss_keys) {
      throw BadKey("returned_loss", "whole leaves no use for loss and class_weights; remove those, or write added");
    }
    if (settings.returned_loss != ReturnedLoss::whole && outputs.first.empty()) {
      throw BadKey("returned_loss", "the model returns nothing but its loss; remove this key");
    }
    return *settings.returned_loss;
  }
  if (outputs.loss.empty()) return ReturnedLoss::ignored;
  if (version == 1 || outputs.first.empty()) return has_loss_keys ? ReturnedLoss::ignored : ReturnedLoss::whole;
  if (!outputs.depends_on_targets(outputs.loss)) {
    throw BadKey("", "its output ", outputs.position(outputs.loss),
                 " is a single float that the targets have no part in; set returned_loss to added if it is a penalty "
                 "beside the loss of the targets, to whole if it is all of the loss, or to ignored");
  }
  if (weighs_classes && !names_loss) {
    throw BadKey("class_weights",
                 "cannot weigh the loss that the model returns; weigh it in forward, or set "
                 "returned_loss: ignored");
  }
  return names_loss ? ReturnedLoss::ignored : ReturnedLoss::whole;
}

void require_trained_outputs(const ExportedModel& model, const Outputs& outputs, ReturnedLoss use) {
  std::set<std::string> reached;
  if (use != ReturnedLoss::whole) reached.merge(outputs.weights_behind(outputs.first));
  if (use != ReturnedLoss::ignored) reached.merge(outputs.weights_behind(outputs.loss));
  if (use != ReturnedLoss::ignored && !outputs.is_total(outputs.loss)) {
    throw BadKey("", "returns ", outputs.losses.size(),
                 " losses, and none is the sum of the others; return their sum, or to train on the first alone, set "
                 "accept: unused_outputs");
  }
  const auto shared_name = [](const ExportedTensor& tensor) {
    return tensor.same_as.empty() ? tensor.name : tensor.same_as;
  };
  for (const ExportedTensor& tensor : model.tensors) {
    if (reached.contains(tensor.name)) reached.insert(shared_name(tensor));
  }
  for (const std::string& edge : model.train.outputs) {
    const std::set<std::string> weights = outputs.weights_behind(edge);
    std::vector<std::string> idle;
    for (const ExportedTensor& tensor : model.tensors) {
      if (tensor.is_trained && weights.contains(tensor.name) && !reached.contains(shared_name(tensor))) {
        idle.push_back(tensor.name);
      }
    }
    if (idle.empty()) continue;
    const char* remedy = edge == outputs.first ? "set returned_loss: added to train it on the targets too"
                                               : "make forward return a loss that covers it";
    throw BadKey("", "no loss reaches its output ", outputs.position(edge), ", so ", few_of(idle),
                 " would never be trained; ", remedy, ", or set accept: unused_outputs");
  }
}

/// Each under the name that it has first, if it is tied.
std::set<std::string> trained_among(const ExportedModel& model, const std::set<std::string>& names) {
  std::set<std::string> trained;
  for (const ExportedTensor& tensor : model.tensors) {
    if (tensor.is_trained && names.contains(tensor.name)) {
      trained.insert(tensor.same_as.empty() ? tensor.name : tensor.same_as);
    }
  }
  return trained;
}

std::string normalisation_of(const GraphFlow& flow, const std::string& edge) {
  const GraphNode* last = flow.origin(edge);
  while (last != nullptr && calls_one_of(*last, {"clamp", "clamp_min", "clip", "mean"})) {
    last = flow.origin_of_operand(*last);
  }
  if (last == nullptr) return "";
  if (calls_one_of(*last, {"softmax", "_softmax", "special_softmax"})) return "softmax";
  return calls_one_of(*last, {"sigmoid", "special_expit"}) ? "sigmoid" : "";
}

bool is_bounded(const GraphFlow& flow, const std::string& edge) {
  const GraphNode* last = flow.origin(edge);
  while (last != nullptr && calls_one_of(*last, {"add", "sub"}) && last->argument("other").as_number()) {
    last = flow.origin_of_operand(*last);
  }
  return last != nullptr &&
         calls_one_of(*last, {"abs", "clamp", "clamp_max", "clamp_min", "clip", "elu", "exp", "expm1", "hardsigmoid",
                              "hardtanh", "relu", "relu6", "sigmoid", "softplus", "square", "tanh"});
}

}  // namespace

ReturnedLoss choose_outputs(ExportedModel& model, const std::vector<InputRole>& roles, const ExportedSettings& settings,
                            bool names_loss, bool weighs_classes) {
  const Outputs training(model.train, roles, model.version);
  const Outputs evaluation(model.eval, roles, model.version);
  const ReturnedLoss use = use_of_loss(training, settings, names_loss, weighs_classes, model.version);
  const Edges used_in_training = training.used(use);
  const Edges used_in_evaluation = evaluation.used(use);
  if (model.version > 1 && !settings.accepts(Hazard::unused_outputs)) require_trained_outputs(model, training, use);
  if (model.version > 1 && !settings.accepts(Hazard::targets_in_output) &&
      evaluation.depends_on_targets(evaluation.first)) {
    throw BadKey("",
                 "computes its first output from the targets in evaluation mode, so its scores would be too good "
                 "and predict has none to give it; use them only in the loss or if self.training, or set accept: "
                 "targets_in_output");
  }
  model.train.outputs = used_in_training;
  model.eval.outputs = used_in_evaluation;
  return use;
}

NamedOutputs named_outputs(const ExportedModel& model, const std::vector<InputRole>& roles,
                           const Signature& signature) {
  if (!model.record || model.record->outputs.empty() || model.train.outputs.size() != model.eval.outputs.size()) {
    throw BadKey("path",
                 "does not name its outputs; see that forward returns the same things, in the same order, in training "
                 "and in evaluation mode, and ",
                 export_remedy);
  }
  const GraphFlow flow(model.train);
  const GraphFlow flow_in_evaluation(model.eval);
  const Outputs evaluation(model.eval, roles, model.version);
  NamedOutputs outputs;
  for (const std::string& name : model.record->outputs) {
    const std::string& edge = model.train.outputs[outputs.size()];
    const std::string& evaluated = model.eval.outputs[outputs.size()];
    const GraphTensor& tensor = model.train.tensors.at(edge);
    const GraphFlow::Edges sources = flow.gradient_sources(edge);
    NamedOutput output{.name = name,
                       .shape = signature.sample_shape(edge),
                       .is_scalar = tensor.shape.empty(),
                       .is_float = tensor.is_float(),
                       .depends_on_targets = evaluation.depends_on_targets(evaluated),
                       .normalisation = normalisation_of(flow, edge),
                       .weights = trained_among(model, flow.tensors_among(sources))};
    if (output.normalisation.empty()) output.normalisation = normalisation_of(flow_in_evaluation, evaluated);
    output.has_gradient = !output.weights.empty();
    for (std::size_t other = 0; other < model.train.outputs.size(); ++other) {
      if (sources.contains(model.train.outputs[other]) || other == outputs.size()) output.terms.insert(other);
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

std::string final_normalisation(const ExportedGraph& graph) {
  return normalisation_of(GraphFlow(graph), first_output(graph));
}

bool has_bounded_output(const ExportedGraph& graph) { return is_bounded(GraphFlow(graph), first_output(graph)); }

std::vector<std::string> bounded_outputs(const ExportedModel& model) {
  std::vector<std::string> names;
  if (!model.record || model.record->outputs.size() != model.eval.outputs.size()) return names;
  const GraphFlow flow(model.eval);
  for (std::size_t place = 0; place < model.eval.outputs.size(); ++place) {
    if (is_bounded(flow, model.eval.outputs[place])) names.push_back(model.record->outputs[place]);
  }
  return names;
}

std::string reader_of_logits(const ExportedGraph& graph) {
  const GraphFlow flow(graph);
  const GraphNode* const last = flow.origin(first_output(graph));
  if (last == nullptr) return "";
  if (calls_one_of(*last, {"log_softmax", "_log_softmax"})) return last->operator_name();
  for (const GraphNode& node : graph.nodes) {
    const bool takes_logits =
        calls_one_of(node, {"cross_entropy_loss", "binary_cross_entropy_with_logits", "log_softmax", "_log_softmax",
                            "softmax", "_softmax", "sigmoid", "log_sigmoid", "multi_margin_loss"});
    if (takes_logits && flow.origin_of_operand(node) == last) return node.operator_name();
  }
  return "";
}

void append_logits(ExportedGraph& graph, bool is_binary) {
  using Kind = GraphValue::Kind;
  const auto append = [&](const std::string& target, const std::string& name, const std::string& key, double number) {
    GraphNode node{.name = name, .target = "torch.ops.aten." + target, .is_in_float32 = true};
    node.arguments.emplace_back("self", GraphValue{Kind::edge, graph.outputs[0]});
    if (!key.empty()) node.arguments.emplace_back(key, GraphValue{.kind = Kind::number, .number = number});
    node.results.push_back({Kind::edge, name});
    graph.nodes.push_back(std::move(node));
    graph.tensors[name] = graph.tensors.at(graph.outputs[0]);
    graph.outputs[0] = name;
  };
  // A probability that was rounded to 0 or 1 has no finite logit.
  if (is_binary) {
    append("logit.default", "output logits", "eps", std::numeric_limits<float>::epsilon());
  } else {
    append("clamp_min.default", "positive output", "min", std::numeric_limits<float>::min());
    append("log.default", "output logits", "", 0);
  }
}

}  // namespace trainctl
