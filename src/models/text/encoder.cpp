#include "models/text/backbone.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/relative_bias.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

class EncoderBlocks {
 public:
  EncoderBlocks(const EncoderSpec& spec, std::int64_t width, Tensor relative_bias)
      : spec_(spec), names_(spec.names), width_(width), relative_bias_(std::move(relative_bias)) {}

  Graph build(std::int64_t index) const {
    Graph block;
    if (spec_.is_pre_norm && index > 0) block.then(names_.attention_norm, norm());
    add_attention(block, index);
    block.add("add1", Add(), {block.outputs[0], "input"});
    if (!spec_.is_pre_norm) block.then(names_.attention_norm, norm());

    const std::string residual = block.outputs[0];
    if (spec_.is_pre_norm) block.then(names_.mlp_norm, norm());
    add_mlp(block);
    block.add("add2", Add(), {block.outputs[0], residual});
    if (!spec_.is_pre_norm) block.then(names_.mlp_norm, norm());
    return block;
  }

  LayerNorm norm() const {
    return {new_parameter({width_}), spec_.has_norm_bias ? new_parameter({width_}) : Tensor(), spec_.norm_eps};
  }

 private:
  void add_attention(Graph& block, std::int64_t index) const {
    const std::vector<std::string>& projections = names_.query_key_value;
    const std::vector<std::string> source = block.outputs;
    for (const std::string& name : projections) {
      block.add(name, Linear(width_, projections.size() == 1 ? 3 * width_ : width_, spec_.has_attention_bias), source);
    }
    const AttentionSpec own =
        spec_.attention.empty() ? AttentionSpec() : spec_.attention.at(static_cast<std::size_t>(index));
    const Attention attention({.heads = spec_.heads,
                               .dropout = spec_.attention_dropout,
                               .window = own.window,
                               .frequencies = own.rope.frequencies,
                               .rope_attention_factor = own.rope.attention_factor,
                               .relative_bias = relative_bias_});
    block.add(sibling_of(projections[0], "attention"), attention, projections)
        .then(names_.attention_output, Linear(width_, width_, spec_.has_attention_bias))
        .then(sibling_of(names_.attention_output, "dropout"), Dropout(spec_.attention_output_dropout));
  }

  void add_mlp(Graph& block) const {
    const std::int64_t widened = spec_.is_gated ? 2 * spec_.mlp_width : spec_.mlp_width;
    block.then(names_.mlp_input, Linear(width_, widened, spec_.has_mlp_bias))
        .then(sibling_of(names_.mlp_input, "act"),
              spec_.is_gated ? glu_layer(spec_.activation) : activation_layer(spec_.activation));
    if (spec_.activation_dropout > 0) {
      block.then(sibling_of(names_.mlp_input, "drop"), Dropout(spec_.activation_dropout));
    }
    block.then(names_.mlp_output, Linear(spec_.mlp_width, width_, spec_.has_mlp_bias))
        .then(sibling_of(names_.mlp_output, "dropout"), Dropout(spec_.mlp_output_dropout));
  }

  const EncoderSpec& spec_;
  const EncoderSpec::Names& names_;
  std::int64_t width_;
  Tensor relative_bias_;
};

}  // namespace

TextBackbone build_backbone(const Architecture& model, const EncoderSpec& spec, const BackboneOptions& options) {
  const EncoderSpec::Names& names = spec.names;
  const std::int64_t width = model.width;
  const auto in_embeddings = [&](const std::string& name) { return sibling_of(model.embedding, name); };
  const Embedding tokens(options.vocabulary, width, model.padding_id);
  const Tensor relative_bias = names.relative_bias.empty() ? Tensor() : new_parameter({relative_buckets, spec.heads});
  const EncoderBlocks blocks(spec, width, relative_bias);

  Graph net;
  net.then("unpadded", DropPadding()).then(model.embedding, tokens);
  if (spec.token_types > 0) net.then(in_embeddings("token_type_embeddings"), TokenTypes(spec.token_types, width));
  if (spec.positions > 0) {
    net.then(in_embeddings("position_embeddings"), Positions(spec.positions, width, spec.first_position));
  }
  net.then(in_embeddings(names.embedding_norm), blocks.norm())
      .then(in_embeddings("dropout"), Dropout(spec.embedding_dropout));
  if (relative_bias.defined()) net.then(names.relative_bias, SharedWeight(relative_bias));
  for (std::int64_t index = 0; index < spec.depth; ++index) {
    net.then(cat(names.blocks, '.', index), recomputed_if(options.gradient_checkpointing, blocks.build(index)));
  }
  if (!names.final_norm.empty()) net.then(names.final_norm, blocks.norm());
  return {.graph = std::move(net), .embedding = tokens.weight};
}

}  // namespace trainctl
