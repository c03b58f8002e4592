#pragma once

#include "algorithms/algorithm_hparams.h"
#include "core/model.h"
#include "nn/graph.h"

namespace trainctl {

/// A layer in its graph, for surgery.
class Site {
 public:
  Site(Graph& graph, const Layer* layer, std::string path) : graph_(&graph), layer_(layer), path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  Graph::Step& step() const { return *position(); }

  /// Null unless the layer is an L.
  template <class L>
  L* as() const {
    return dynamic_cast<L*>(step().layer.get());
  }

  // The new layer is named after this one, whose tensors keep their names.
  void insert_before(std::string_view suffix, LayerPtr layer) const;
  void insert_after(std::string_view suffix, LayerPtr layer) const;
  void remove() const;

 private:
  std::vector<Graph::Step>::iterator position() const;

  Graph* graph_;
  const Layer* layer_;
  std::string path_;
};

/// Every layer that the model has now, in the order of its definition. Throws BadKey for an exported model.
std::vector<Site> surgery_sites(Model& model);

/// A size that is written as a number, or below 1 as a share of `whole`.
inline std::int64_t latent_size(double written, std::int64_t whole) {
  return std::max<std::int64_t>(whole_product(written, written < 1 ? static_cast<double>(whole) : 1), 1);
}

/// Logs how many layers were changed, under `metric`.
void note_surgery(Model& model, const std::string& metric, std::int64_t count);

}  // namespace trainctl
