#pragma once

#include <map>
#include <set>

#include "base/error.h"
#include "config/fields.h"
#include "models/layers/layer_size.h"

namespace trainctl {

class Graph;
class Layer;

/// What is known at a point of a `layers` network while it is built.
struct LayerSite {
  std::vector<std::int64_t> shape;  ///< Of one sample.
  bool is_integer = false;
  std::int64_t vocabulary = 0;
  std::int64_t text_length = 0;  ///< 0 for data that is not text.
  bool predicts_next_token = false;
  bool is_transposed = false;  ///< After an odd number of `transpose` layers.
  std::string path;            ///< Of the layer's keys, inside the model.

  struct Sizes {
    std::map<std::string, std::int64_t> values;
    std::set<std::string> used;
    std::int64_t layers_built = 0;
    bool has_recurrent_layer = false;
  };
  Sizes* sizes = nullptr;
  /// What the labelled layers before this one in its list give.
  std::map<std::string, std::vector<std::int64_t>> labelled;

  /// Whether the first dimension is that of a text's tokens, so that the batch's mask applies to it.
  bool has_token_positions() const { return shape[0] == text_length && !is_transposed; }
  /// `input` is what that name stands for at this layer.
  std::int64_t value_of(const LayerSize& size, std::int64_t input) const;
  /// Throws unless the sample has from `least` to `most` dimensions. `needed` names them.
  void require_rank(std::size_t least, std::size_t most, std::string_view needed) const;
  [[noreturn]] void fail(const auto&... message) const { throw BadKey(path, message...); }
};

/// One item of a `layers` network.
struct LayerHparams : Hparams {
  static const Registry& registry();

  void describe(Fields& /*f*/) override {}
  /// The layer for what arrives at `site`, which it changes to what leaves.
  virtual std::unique_ptr<Layer> build(LayerSite& site) const = 0;
  virtual bool takes_integers() const { return false; }
  /// The label of an earlier layer whose output is its second input. Empty for none.
  virtual std::string also_reads() const { return ""; }
  /// Whether it only passes its input on to layers inside it.
  virtual bool is_container() const { return false; }
};

using LayerList = Choices<LayerHparams>;

/// The options of a key that holds a LayerList and can be written in place of its mapping.
inline constexpr FieldOptions layer_list_options{.full_paths_only = true, .is_shorthand = true, .is_sequence = true};

/// Builds one entry of the list under `key`.
std::unique_ptr<Layer> build_entry(const Selection::Entry& entry, std::string_view key, LayerSite& site);
/// The name that the entry's tensors are stored under: its label, or else `otherwise`.
std::string entry_name(const Selection::Entry& entry, const std::string& otherwise);
/// The layers under `key`, one after another, each named by its label or its position.
Graph build_sequence(const LayerList& list, std::string_view key, LayerSite& site);
/// Reports labels that cannot name a PyTorch module, or that are used twice.
void check_labels(const LayerList& list, std::string_view key, Checker& check);

// The registry, in parts.
std::vector<Kind> weighted_layer_kinds();
std::vector<Kind> stateless_layer_kinds();
std::vector<Kind> token_layer_kinds();
std::vector<Kind> recurrent_layer_kinds();
std::vector<Kind> container_layer_kinds();
std::vector<Kind> decoder_layer_kinds();

}  // namespace trainctl
