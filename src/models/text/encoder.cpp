#include "models/text/backbone.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

Graph encoder_block(const EncoderSpec& spec, std::int64_t width) {
  const EncoderSpec::Names& names = spec.names;
  Graph block;
  for (const std::string& name : {names.query, names.key, names.value}) {
    block.add(name, Linear(width, width), {"input"});
  }
  const Attention attention({.heads = spec.heads, .dropout = spec.attention_dropout});
  block.add(sibling_of(names.query, "attention"), attention, {names.query, names.key, names.value})
      .then(names.attention_output, Linear(width, width))
      .then(sibling_of(names.attention_output, "dropout"), Dropout(spec.attention_output_dropout));
  block.add("add1", Add(), {block.outputs[0], "input"}).then(names.attention_norm, LayerNorm(width, spec.norm_eps));

  block.then(names.mlp_input, Linear(width, spec.mlp_width))
      .then(sibling_of(names.mlp_input, "act"), activation_layer(spec.activation))
      .then(names.mlp_output, Linear(spec.mlp_width, width))
      .then(sibling_of(names.mlp_output, "dropout"), Dropout(spec.dropout));
  block.add("add2", Add(), {block.outputs[0], names.attention_norm})
      .then(names.mlp_norm, LayerNorm(width, spec.norm_eps));
  return block;
}

}  // namespace

TextBackbone build_backbone(const Architecture& model, const EncoderSpec& spec, const BackboneOptions& options) {
  const std::int64_t width = model.width;
  const auto in_embeddings = [&](const char* name) { return sibling_of(model.embedding, name); };
  const Embedding tokens(options.vocabulary, width, model.padding_id);

  Graph net;
  net.then(model.embedding, tokens);
  if (spec.token_types > 0) net.then(in_embeddings("token_type_embeddings"), TokenTypes(spec.token_types, width));
  net.then(in_embeddings("position_embeddings"), Positions(spec.positions, width, spec.first_position))
      .then("unpadded", DropPadding())
      .then(in_embeddings("LayerNorm"), LayerNorm(width, spec.norm_eps))
      .then(in_embeddings("dropout"), Dropout(spec.dropout));
  for (std::int64_t index = 0; index < spec.depth; ++index) {
    net.then(cat(spec.names.blocks, '.', index),
             recomputed_if(options.gradient_checkpointing, encoder_block(spec, width)));
  }
  net.then("padded", RestorePadding());
  return {.graph = std::move(net), .embedding = tokens.weight};
}

}  // namespace trainctl
