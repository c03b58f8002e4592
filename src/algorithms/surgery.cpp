#include "algorithms/surgery.h"

#include "base/error.h"

namespace trainctl {
namespace {

void collect(Layer& layer, const std::string& path, std::vector<Site>& sites) {
  auto* graph = dynamic_cast<Graph*>(&layer);
  for (const Child& child : layer.children()) {
    const std::string own = dotted(path, child.name);
    if (graph != nullptr) sites.emplace_back(*graph, child.layer, own);
    collect(*child.layer, own, sites);
  }
}

}  // namespace

std::vector<Graph::Step>::iterator Site::position() const {
  return std::ranges::find(graph_->steps, layer_, [](const Graph::Step& step) { return step.layer.get(); });
}

void Site::insert_before(std::string_view suffix, LayerPtr layer) const {
  const std::string name = cat(step().name, suffix);
  std::vector<std::string> inputs = std::exchange(step().inputs, {name});
  graph_->steps.insert(position(), {name, std::move(layer), std::move(inputs), {name}});
}

void Site::insert_after(std::string_view suffix, LayerPtr layer) const {
  const std::string name = cat(step().name, suffix);
  const std::string edge = "before_" + name;
  std::vector<std::string> outputs = std::exchange(step().outputs, {edge});
  graph_->steps.insert(position() + 1, {name, std::move(layer), {edge}, std::move(outputs)});
}

void Site::remove() const {
  const std::string from = step().inputs[0];
  const std::string to = step().outputs[0];
  graph_->steps.erase(position());
  for (Graph::Step& later : graph_->steps) std::ranges::replace(later.inputs, to, from);
  std::ranges::replace(graph_->outputs, to, from);
}

std::vector<Site> surgery_sites(Model& model) {
  if (model.root->names_all_tensors()) {
    throw BadKey("", "cannot rewrite an exported model; change the model in Python, or remove it");
  }
  std::vector<Site> sites;
  collect(*model.root, "", sites);
  return sites;
}

void note_surgery(Model& model, const std::string& metric, std::int64_t count) {
  model.surgery.emplace_back(metric, count);
}

}  // namespace trainctl
