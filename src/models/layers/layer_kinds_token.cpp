#include "models/layers/layer_hparams.h"
#include "nn/graph.h"
#include "nn/layers/activation.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {

namespace {

constexpr std::string_view sequence_shape = "[positions, width]";

struct EmbeddingKeys final : LayerHparams {
  static constexpr std::string_view key = "embedding";
  static constexpr std::string_view summary = "A learned vector for each integer of the input.";

  LayerSize out;
  std::optional<std::int64_t> vocabulary;

  void describe(Fields& f) override {
    f.required("out", out, "Size of a vector.", {.is_shorthand = true});
    f("vocabulary", vocabulary, "Number of vectors. Default: one more than the largest integer in the training data.",
      {.min = 1});
  }
  bool takes_integers() const override { return true; }
  LayerPtr build(LayerSite& site) const override {
    const std::int64_t count = vocabulary.value_or(site.vocabulary);
    if (count < std::max<std::int64_t>(site.vocabulary, 1)) {
      site.fail("has ", count, " vectors, but the data holds the integer ", site.vocabulary - 1, "; raise vocabulary");
    }
    site.shape.push_back(site.value_of(out, count));
    site.is_integer = false;
    return std::make_unique<Embedding>(count, site.shape.back());
  }
};

struct PositionsKeys final : LayerHparams {
  static constexpr std::string_view key = "positions";
  static constexpr std::string_view summary = "Adds a learned vector to each position of [positions, width].";

  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 2, sequence_shape);
    return std::make_unique<Positions>(site.shape[0], site.shape[1]);
  }
};

struct AttentionKeys : LayerHparams {
  static constexpr std::string_view key = "attention";
  static constexpr std::string_view summary = "Multi-head self-attention over [positions, width].";

  LayerSize heads;
  double dropout = 0;
  bool causal = false;

  void describe(Fields& f) override {
    f.required("heads", heads, "Number of heads, which must divide the width.", {.is_shorthand = true});
    f("dropout", dropout, "Share dropped in training.", {.min = 0, .below = 1});
    f("causal", causal, "A position sees only itself and those before it.");
  }
  LayerPtr build(LayerSite& site) const override {
    site.require_rank(2, 2, sequence_shape);
    const std::int64_t count = site.value_of(heads, site.shape[1]);
    if (site.shape[1] % count != 0) {
      site.fail("cannot split the width of ", shape_text(site.shape), " among ", count, " heads; change heads");
    }
    return std::make_unique<SelfAttention>(site.shape[1],
                                           AttentionOptions{.heads = count, .dropout = dropout, .causal = causal});
  }
};

struct TransformerKeys final : AttentionKeys {
  static constexpr std::string_view key = "transformer";
  static constexpr std::string_view summary =
      "An attention block: PyTorch's TransformerEncoderLayer with GELU and its norms first.";

  LayerSize feedforward{.factor = 4, .name = "input"};

  void describe(Fields& f) override {
    AttentionKeys::describe(f);
    f("feedforward", feedforward, "Width of the hidden layer.");
  }
  LayerPtr build(LayerSite& site) const override {
    LayerPtr attention = AttentionKeys::build(site);
    const std::int64_t width = site.shape[1];
    const std::int64_t hidden = site.value_of(feedforward, width);
    Graph block;
    block.then("norm1", LayerNorm(width)).then("self_attn", std::move(attention)).then("dropout1", Dropout(dropout));
    block.add("add1", Add(), {"input", "dropout1"})
        .then("norm2", LayerNorm(width))
        .then("linear1", Linear(width, hidden));
    block.then("gelu", activation_layer(Activation::gelu));
    block.then("dropout", Dropout(dropout)).then("linear2", Linear(hidden, width)).then("dropout2", Dropout(dropout));
    block.add("add2", Add(), {"add1", "dropout2"});
    return std::make_unique<Graph>(std::move(block));
  }
};

}  // namespace

std::vector<Kind> token_layer_kinds() {
  return {kind<EmbeddingKeys>(), kind<PositionsKeys>(), kind<AttentionKeys>(), kind<TransformerKeys>()};
}

}  // namespace trainctl
