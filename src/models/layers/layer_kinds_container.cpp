#include <algorithm>

#include "models/layers/layer_hparams.h"
#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

namespace {

struct SequenceKeys : LayerHparams {
  static constexpr std::string_view key = "sequence";
  static constexpr std::string_view summary = "Layers one after another, under one name.";

  LayerList net;

  void describe(Fields& f) override { f.required("net", net, "The layers.", layer_list_options); }
  void resolve(Checker& check) override { check_labels(net, "net", check); }
  bool is_container() const override { return true; }
  LayerPtr build(LayerSite& site) const override { return std::make_unique<Graph>(build_sequence(net, "net", site)); }
};

struct RepeatKeys final : SequenceKeys {
  static constexpr std::string_view key = "repeat";
  static constexpr std::string_view summary =
      "The same layers several times over, each time with weights of their own.";

  LayerSize times{.name = "depth"};

  void describe(Fields& f) override {
    SequenceKeys::describe(f);
    f("times", times, "How often.");
  }
  LayerPtr build(LayerSite& site) const override {
    auto graph = std::make_unique<Graph>();
    for (std::int64_t left = site.value_of(times, site.shape[0]); left > 0; --left) {
      graph->then(build_sequence(net, "net", site));
    }
    return graph;
  }
};

struct ResidualKeys final : SequenceKeys {
  static constexpr std::string_view key = "residual";
  static constexpr std::string_view summary = "Adds the input to what its layers make of it.";

  LayerList shortcut;

  void describe(Fields& f) override {
    SequenceKeys::describe(f);
    f("shortcut", shortcut, "Layers that the input goes through before it is added.",
      {.full_paths_only = true, .is_sequence = true});
  }
  void resolve(Checker& check) override {
    SequenceKeys::resolve(check);
    check_labels(shortcut, "shortcut", check);
  }
  LayerPtr build(LayerSite& site) const override {
    LayerSite side = site;
    auto graph = std::make_unique<Graph>();
    graph->then("net", build_sequence(net, "net", site));
    if (!shortcut.entries.empty()) graph->add("shortcut", build_sequence(shortcut, "shortcut", side), {"input"});
    if (side.shape != site.shape) {
      site.fail("cannot add ", shape_text(side.shape), " to the ", shape_text(site.shape),
                " that its layers give; keep the shape, or change it in `shortcut` too");
    }
    graph->add("add", Add(), {"net", shortcut.entries.empty() ? "input" : "shortcut"});
    return graph;
  }
};

struct ConcatKeys final : LayerHparams {
  static constexpr std::string_view key = "concat";
  static constexpr std::string_view summary = "Gives the input to each branch, and joins the results.";

  LayerList branches;
  std::optional<std::int64_t> dim;

  void describe(Fields& f) override {
    f.required("branches", branches, "One layer for each branch; `sequence` makes one of several.", layer_list_options);
    f("dim", dim, "The dimension joined, where the batch is 0. Default: an image's channels, and otherwise the last.",
      {.min = 1});
  }
  void resolve(Checker& check) override { check_labels(branches, "branches", check); }
  bool is_container() const override { return true; }
  LayerPtr build(LayerSite& site) const override {
    auto graph = std::make_unique<Graph>();
    const LayerSite before = site;
    std::vector<std::string> names;
    std::size_t axis = 0;
    for (const auto& entry : branches.entries) {
      LayerSite branch = before;
      branch.labelled.clear();
      names.push_back(entry_name(entry, cat("branch", names.size())));
      if (std::ranges::count(names, names.back()) > 1) {
        site.fail("has two branches named ", names.back(),
                  ", as one without a label is named by its position; change the label");
      }
      graph->add(names.back(), build_entry(entry, "branches", branch), {"input"});
      if (names.size() == 1) {
        site = branch;
        site.labelled = before.labelled;
        axis = static_cast<std::size_t>(dim.value_or(site.shape.size() == 3 ? 1 : std::ssize(site.shape))) - 1;
        if (axis >= site.shape.size()) {
          site.fail("dim is ", axis + 1, ", but its branches give ", shape_text(site.shape), "; lower it");
        }
      } else {
        join_shape(site, branch.shape, axis);
      }
    }
    graph->add("concatenation", concat_layer(static_cast<std::int64_t>(axis + 1)), names);
    return graph;
  }

 private:
  static void join_shape(LayerSite& site, const std::vector<std::int64_t>& branch, std::size_t axis) {
    std::vector<std::int64_t> rest = branch;
    if (axis < rest.size()) rest[axis] = site.shape[axis];
    if (rest != site.shape) {
      site.fail("cannot join ", shape_text(site.shape), " and ", shape_text(branch), " along dim ", axis + 1,
                "; make the other dimensions equal, or change dim");
    }
    site.shape[axis] += branch[axis];
  }
};

}  // namespace

std::vector<Kind> container_layer_kinds() {
  return {kind<SequenceKeys>(), kind<RepeatKeys>(), kind<ResidualKeys>(), kind<ConcatKeys>()};
}

}  // namespace trainctl
