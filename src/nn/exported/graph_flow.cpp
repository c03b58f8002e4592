#include "nn/exported/graph_flow.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "nn/exported/operator_call.h"

namespace trainctl {
namespace {

std::vector<std::string> results_of(const GraphNode& node) {
  std::vector<std::string> edges;
  for (const GraphValue& result : node.results) result.list_edges(edges);
  return edges;
}

/// The edges whose values it reads.
std::vector<std::string> operands_of(const GraphNode& node) {
  std::vector<std::string> edges;
  if (calls_one_of(node, {"sym_size", "sym_numel", "zeros_like", "ones_like", "full_like", "empty_like", "rand_like",
                          "randn_like", "new_zeros", "new_ones", "new_full", "new_empty"})) {
    return edges;
  }
  const bool borrows_form = calls_one_of(node, {"type_as", "view_as", "reshape_as", "expand_as"});
  for (const auto& [key, value] : node.arguments) {
    if (!borrows_form || key != "other") value.list_edges(edges);
  }
  return edges;
}

/// Empty if that is not an edge.
std::string first_operand(const GraphNode& node) {
  const bool is_edge = !node.arguments.empty() && node.arguments[0].second.kind == GraphValue::Kind::edge;
  return is_edge ? node.arguments[0].second.text : "";
}

bool passes_values_on(const GraphNode& node) {
  if (calls_one_of(node, {"mul", "div"})) return node.argument("other").as_number().has_value();
  return calls_one_of(node, {"alias",     "clone",   "contiguous", "detach",      "dropout",    "expand",  "flatten",
                             "index",     "movedim", "permute",    "reshape",     "reshape_as", "select",  "slice",
                             "squeeze",   "t",       "to",         "_to_copy",    "transpose",  "type_as", "unflatten",
                             "unsqueeze", "view",    "view_as",    "_unsafe_view"});
}

}  // namespace

bool calls_one_of(const GraphNode& node, std::initializer_list<std::string_view> names) {
  std::string name = split(node.operator_name(), ".")[0];
  if (name.ends_with('_')) name.pop_back();
  return std::ranges::count(names, name) > 0;
}

GraphFlow::GraphFlow(const ExportedGraph& graph) : graph_(graph) {
  for (const GraphNode& node : graph.nodes) {
    if (calls_one_of(node, {"broadcast_tensors"})) {
      const std::vector<std::string> operands = operands_of(node);
      const std::vector<std::string> results = results_of(node);
      for (std::size_t i = 0; i < std::min(operands.size(), results.size()); ++i) {
        broadcast_from_.emplace(results[i], before_broadcast(operands[i]));
        bases_.emplace(results[i], base(operands[i]));
      }
      continue;
    }
    const OperatorTraits traits = traits_of(node);
    for (const std::string& key : traits.written) node.argument(key).list_edges(changed_in_place_[&node]);
    const std::string viewed = traits.may_alias ? first_operand(node) : "";
    for (const std::string& result : results_of(node)) {
      writers_[result] = &node;
      if (!viewed.empty()) bases_.emplace(result, base(viewed));
    }
  }
}

const std::string& GraphFlow::base(const std::string& edge) const {
  const auto found = bases_.find(edge);
  return found == bases_.end() ? edge : found->second;
}

const std::string& GraphFlow::before_broadcast(const std::string& edge) const {
  const auto found = broadcast_from_.find(edge);
  return found == broadcast_from_.end() ? edge : found->second;
}

GraphFlow::Edges GraphFlow::sources(const std::string& edge, bool of_gradient) const {
  Edges found;
  Edges memory;
  const auto add = [&](const std::string& source) {
    const auto tensor = graph_.tensors.find(source);
    const bool is_float = tensor != graph_.tensors.end() && tensor->second.is_float();
    if (of_gradient && !is_float) return;
    found.insert(before_broadcast(source));
    memory.insert(base(source));
  };
  const auto is_found = [&](const std::string& result) { return found.contains(result); };
  const auto is_seen = [&](const std::string& changed) { return memory.contains(base(changed)); };

  add(edge);
  const std::vector<std::string> none;
  for (const GraphNode& node : std::views::reverse(graph_.nodes)) {
    const auto in_place = changed_in_place_.find(&node);
    const std::vector<std::string>& changed = in_place == changed_in_place_.end() ? none : in_place->second;
    if (std::ranges::none_of(results_of(node), is_found) && std::ranges::none_of(changed, is_seen)) continue;
    if (of_gradient && calls_one_of(node, {"detach"})) continue;
    // Under no_grad, only a tensor that is changed in place keeps its history.
    std::ranges::for_each(of_gradient && !node.tracks_gradient ? changed : operands_of(node), add);
  }
  return found;
}

std::set<std::string> GraphFlow::tensors_among(const Edges& edges) const {
  std::set<std::string> names;
  for (const auto& [edge, name] : graph_.state) {
    if (edges.contains(edge)) names.insert(name);
  }
  return names;
}

const GraphNode* GraphFlow::origin(const std::string& edge) const {
  const GraphNode* node = writer_of(edge);
  while (node != nullptr && passes_values_on(*node)) node = writer_of(first_operand(*node));
  return node;
}

const GraphNode* GraphFlow::origin_of_operand(const GraphNode& node) const { return origin(first_operand(node)); }

const GraphNode* GraphFlow::writer_of(const std::string& edge) const {
  const auto found = writers_.find(before_broadcast(edge));
  return edge.empty() || found == writers_.end() ? nullptr : found->second;
}

}  // namespace trainctl
