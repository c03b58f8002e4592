#include "config/checker.h"
#include "models/layers/layer_hparams.h"
#include "nn/layers/recurrent.h"

namespace trainctl {

enum class RecurrentOutput : std::uint8_t { all, last };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<RecurrentOutput> = {"all", "last"};

namespace {

template <RecurrentCell Cell>
struct RecurrentKeys final : LayerHparams {
  LayerSize hidden_size;
  LayerSize num_layers;
  bool bidirectional = false;
  double dropout = 0;
  bool bias = true;
  RecurrentOutput output = RecurrentOutput::all;

  void describe(Fields& f) override {
    f.required("hidden_size", hidden_size, "Size of the state.", {.is_shorthand = true, .since = 2});
    f("num_layers", num_layers, "Layers on top of each other.", {.since = 2});
    f("bidirectional", bidirectional, "Also read from the end, which doubles the width of the result.", {.since = 2});
    f("dropout", dropout, "Share dropped between its layers in training.", {.min = 0, .below = 1, .since = 2});
    f("bias", bias, "Add learned biases.", {.since = 2});
    f("output", output, "all gives the state at every position, and last each direction's final state.", {.since = 2});
  }
  void resolve(Checker& check) override {
    if (dropout > 0 && num_layers.name.empty() && num_layers.factor == 1) {
      check.fail("dropout", "acts between layers, and there is only one; raise num_layers, or add a dropout layer");
    }
  }
  LayerPtr build(LayerSite& site) const override {
    constexpr std::int64_t most_layers = 1000;
    site.require_rank(2, 2, "[positions, width]");
    require_suitable_text(site);
    const std::int64_t width = site.shape[1];
    const RecurrentOptions options{.cell = Cell,
                                   .hidden_size = site.value_of(hidden_size, width),
                                   .num_layers = site.value_of(num_layers, width),
                                   .bidirectional = bidirectional,
                                   .dropout = dropout,
                                   .bias = bias,
                                   .gives_final_state = output == RecurrentOutput::last};
    if (options.num_layers > most_layers) site.fail("has more than ", most_layers, " layers; lower num_layers");
    site.shape[1] = options.directions() * options.hidden_size;
    if (options.gives_final_state) site.shape.erase(site.shape.begin());
    site.sizes->has_recurrent_layer = true;
    return std::make_unique<Recurrent>(width, options);
  }

 private:
  void require_suitable_text(const LayerSite& site) const {
    if (site.text_length > 0 && !site.has_token_positions()) {
      site.fail("needs a position for each of the text's ", site.text_length, " tokens, but gets ",
                site.is_transposed ? "the transposed " : "", shape_text(site.shape),
                "; keep the length before it, and undo any transpose");
    }
    if (!site.predicts_next_token) return;
    if (bidirectional) site.fail("is bidirectional, so it would read the token that it is to predict; remove that key");
    if (output == RecurrentOutput::last) {
      site.fail("its final state has read the tokens that are to be predicted; write output: all");
    }
  }
};

}  // namespace

std::vector<Kind> recurrent_layer_kinds() {
  return {kind<RecurrentKeys<RecurrentCell::lstm>>("lstm", "PyTorch's LSTM over [positions, width]."),
          kind<RecurrentKeys<RecurrentCell::gru>>("gru", "PyTorch's GRU over [positions, width].")};
}

}  // namespace trainctl
