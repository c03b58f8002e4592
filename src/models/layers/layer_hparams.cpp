#include "models/layers/layer_hparams.h"

#include <algorithm>
#include <cctype>

#include "base/machine.h"
#include "config/checker.h"
#include "nn/graph.h"

namespace trainctl {

namespace {

/// The label in `linear+head`. The numbers that tell repeated names apart are not labels.
std::string label_of(const Selection::Entry& entry) {
  const std::size_t plus = entry.name.find('+');
  const std::string label = plus == std::string::npos ? "" : entry.name.substr(plus + 1);
  return label.find_first_not_of("0123456789") == std::string::npos ? "" : label;
}

bool can_name_a_module(const std::string& label) {
  constexpr std::string_view taken =
      " append apply buffers children cpu cuda double eval extend float forward half input insert modules parameters "
      "pop to to_float train training type ";
  const auto is_plain = [](unsigned char character) { return std::isalnum(character) != 0 || character == '_'; };
  return std::isalpha(static_cast<unsigned char>(label[0])) != 0 && std::ranges::all_of(label, is_plain) &&
         taken.find(cat(' ', label, ' ')) == std::string_view::npos;
}

}  // namespace

const Registry& LayerHparams::registry() {
  static const Registry layers = [] {
    Registry all;
    for (const auto part : {weighted_layer_kinds, stateless_layer_kinds, token_layer_kinds, recurrent_layer_kinds,
                            container_layer_kinds, decoder_layer_kinds}) {
      std::ranges::copy(part(), std::back_inserter(all.kinds));
    }
    return all;
  }();
  return layers;
}

std::int64_t LayerSite::value_of(const LayerSize& size, std::int64_t input) const {
  std::int64_t base = size.name.empty() ? 1 : input;
  if (!size.name.empty() && size.name != "input") {
    if (!sizes->values.contains(size.name)) fail("uses ", size.name, ", which is not set; add it beside `net`");
    sizes->used.insert(size.name);
    base = sizes->values.at(size.name);
  }
  const double value = static_cast<double>(size.factor) * static_cast<double>(base) / static_cast<double>(size.divisor);
  if (value < 1 || value > 1e9) {
    fail(Codec<LayerSize>::write(size).text, " comes to ", value, "; make it from 1 to 1e9");
  }
  return static_cast<std::int64_t>(value);
}

void LayerSite::require_rank(std::size_t least, std::size_t most, std::string_view needed) const {
  if (shape.size() >= least && shape.size() <= most) return;
  fail("takes ", needed, ", but gets ", shape_text(shape), "; change the layers before it");
}

LayerPtr build_entry(const Selection::Entry& entry, std::string_view key, LayerSite& site) {
  constexpr std::int64_t most_layers = 100'000;
  const auto& layer = static_cast<const LayerHparams&>(*entry.hparams);
  const std::string outer = std::exchange(site.path, dotted(dotted(site.path, key), entry.name));
  if (++site.sizes->layers_built > most_layers) {
    site.fail("makes more than ", with_commas(most_layers), " layers; repeat less");
  }
  if (!layer.is_container() && site.is_integer != layer.takes_integers()) {
    site.fail(site.is_integer
                  ? "takes floats, but gets integers; put the embedding before it"
                  : "takes integers, but gets floats; put it first, and give it integer inputs through `tensors`");
  }
  LayerPtr built = layer.build(site);
  double bytes = sizeof(float);
  for (const std::int64_t length : site.shape) bytes *= static_cast<double>(length);
  require_memory(bytes, cat(site.path, ": its output for one sample"), "make the layer smaller");
  site.path = outer;
  return built;
}

std::string entry_name(const Selection::Entry& entry, const std::string& otherwise) {
  const std::string label = label_of(entry);
  return label.empty() ? otherwise : label;
}

Graph build_sequence(const LayerList& list, std::string_view key, LayerSite& site) {
  Graph graph;
  auto outer = std::exchange(site.labelled, {});
  for (const auto& entry : list.entries) {
    const std::string name = entry_name(entry, cat(graph.steps.size()));
    std::vector<std::string> inputs = graph.outputs;
    if (std::string skipped = static_cast<const LayerHparams&>(*entry.hparams).also_reads(); !skipped.empty()) {
      inputs.push_back(std::move(skipped));
    }
    graph.add(name, build_entry(entry, key, site), inputs);
    if (!label_of(entry).empty()) site.labelled[name] = site.shape;
  }
  site.labelled = std::move(outer);
  return graph;
}

void check_labels(const LayerList& list, std::string_view key, Checker& check) {
  std::set<std::string> labels;
  for (const auto& entry : list.entries) {
    const std::string label = label_of(entry);
    if (label.empty()) continue;
    if (!labels.insert(split(label, "+")[0]).second) {
      check.fail(dotted(key, entry.name), "its label is used twice in this list; give each layer its own");
    } else if (!can_name_a_module(label)) {
      check.fail(dotted(key, entry.name), label,
                 " cannot name a PyTorch module; choose another, of letters, digits and _");
    }
  }
}

}  // namespace trainctl
