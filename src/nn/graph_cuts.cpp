#include "nn/graph_cuts.h"

#include <set>

namespace trainctl {

std::vector<std::string> edges_across(const Graph& graph, std::size_t cut) {
  std::set<std::string> needed(graph.outputs.begin(), graph.outputs.end());
  for (std::size_t i = graph.steps.size(); i-- > cut;) {
    for (const std::string& edge : graph.steps[i].outputs) needed.erase(edge);
    needed.insert(graph.steps[i].inputs.begin(), graph.steps[i].inputs.end());
  }
  return {needed.begin(), needed.end()};
}

}  // namespace trainctl
