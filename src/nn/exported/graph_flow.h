#pragma once

#include <set>

#include "io/torch_export/exported_graph.h"

namespace trainctl {

/// Whether a node calls one of these operators, under any overload, in place or not.
bool calls_one_of(const GraphNode& node, std::initializer_list<std::string_view> names);

/// What an exported graph's edges are computed from. It refers to the graph's nodes.
class GraphFlow {
 public:
  using Edges = std::set<std::string>;

  explicit GraphFlow(const ExportedGraph& graph);

  /// The edges whose values bear on this one's, with itself. One that only lends its shape or type is not among them.
  Edges value_sources(const std::string& edge) const { return sources(edge, false); }
  /// The edges that a gradient reaches from this one, with itself.
  Edges gradient_sources(const std::string& edge) const { return sources(edge, true); }
  /// The names of the model's tensors among some edges.
  std::set<std::string> tensors_among(const Edges& edges) const;

  /// The node that last computed an edge's values, behind those that only pick, move, convert or scale them. Null for
  /// an input.
  const GraphNode* origin(const std::string& edge) const;
  /// The same for a node's first argument.
  const GraphNode* origin_of_operand(const GraphNode& node) const;

 private:
  Edges sources(const std::string& edge, bool of_gradient) const;
  const GraphNode* writer_of(const std::string& edge) const;
  /// The edge whose memory a view shares.
  const std::string& base(const std::string& edge) const;
  /// Losses pass their input and target through `broadcast_tensors`, and the tracer then renames both.
  const std::string& before_broadcast(const std::string& edge) const;

  const ExportedGraph& graph_;
  std::map<std::string, const GraphNode*> writers_;
  std::map<std::string, std::string> bases_;
  std::map<std::string, std::string> broadcast_from_;
  std::map<const GraphNode*, std::vector<std::string>> changed_in_place_;
};

}  // namespace trainctl
