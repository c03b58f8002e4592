#include "models/text/backbone.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

class DecoderBlocks {
 public:
  DecoderBlocks(const DecoderSpec& spec, std::int64_t width) : spec_(spec), names_(spec.names), width_(width) {}

  Graph build(std::int64_t index) const {
    Graph block;
    add_attention(block, index);
    block.add("add1", Add(), {"input", block.outputs[0]});
    add_mlp(block);
    block.add("add2", Add(), {"add1", block.outputs[0]});
    return block;
  }

  LayerPtr norm(std::int64_t width) const {
    if (spec_.norm == NormKind::layer) return std::make_unique<LayerNorm>(width, spec_.norm_eps);
    return std::make_unique<RmsNorm>(width, spec_.norm_eps, spec_.norm == NormKind::zero_centred_rms);
  }

 private:
  Linear linear(std::int64_t inputs, std::int64_t outputs, bool has_bias) const {
    return spec_.has_transposed_weights ? Linear::transposed(inputs, outputs) : Linear(inputs, outputs, has_bias);
  }

  AttentionOptions attention_options(std::int64_t index) const {
    const AttentionSpec own =
        spec_.attention.empty() ? AttentionSpec() : spec_.attention.at(static_cast<std::size_t>(index));
    AttentionOptions options{.heads = spec_.heads,
                             .key_heads = spec_.key_heads,
                             .dropout = spec_.attention_dropout,
                             .causal = true,
                             .scale = spec_.attention_scale,
                             .soft_cap = spec_.attention_soft_cap,
                             .window = own.window,
                             .frequencies = own.rope.frequencies,
                             .rope_attention_factor = own.rope.attention_factor};
    if (spec_.scales_attention_by_depth) options.scale = options.scale.value() / static_cast<double>(index + 1);
    return options;
  }

  void add_attention(Graph& block, std::int64_t index) const {
    const std::int64_t query_width = spec_.heads * spec_.head_width;
    const std::int64_t key_width = spec_.key_heads.value_or(spec_.heads) * spec_.head_width;
    const std::vector<std::string>& projections = names_.query_key_value;
    const std::vector<std::int64_t> widths = projections.size() == 1 ? std::vector{query_width + (2 * key_width)}
                                                                     : std::vector{query_width, key_width, key_width};
    block.then(names_.attention_norm, norm(width_));
    for (std::size_t i = 0; i < projections.size(); ++i) {
      block.add(projections[i], linear(width_, widths[i], spec_.has_qkv_bias), {names_.attention_norm});
    }
    std::vector<std::string> inputs = projections;
    if (!names_.query_norm.empty()) {
      block.add(names_.query_norm, norm(spec_.head_width), {projections.at(0)})
          .add(names_.key_norm, norm(spec_.head_width), {projections.at(1)});
      inputs = {names_.query_norm, names_.key_norm, projections.at(2)};
    }
    block.add(sibling_of(names_.attention_output, "attention"), Attention(attention_options(index)), inputs)
        .then(names_.attention_output, linear(query_width, width_, spec_.has_attention_output_bias));
    if (!names_.attention_output_norm.empty()) block.then(names_.attention_output_norm, norm(width_));
    add_dropout(block, sibling_of(names_.attention_output, "resid_dropout"));
  }

  void add_mlp(Graph& block) const {
    const auto widening = [&] { return linear(width_, spec_.mlp_width, spec_.has_mlp_bias); };
    const auto in_mlp = [&](const char* name) { return sibling_of(names_.mlp_output, name); };
    block.then(names_.mlp_norm, norm(width_));
    if (names_.mlp_gate.empty()) {
      block.then(names_.mlp_input, widening()).then(in_mlp("act"), activation_layer(spec_.activation));
    } else if (names_.mlp_input.empty()) {
      block.then(names_.mlp_gate, linear(width_, 2 * spec_.mlp_width, spec_.has_mlp_bias))
          .then(in_mlp("gating"), glu_layer(spec_.activation));
    } else {
      block.then(names_.mlp_gate, widening())
          .add(names_.mlp_input, widening(), {names_.mlp_norm})
          .add(in_mlp("gating"), glu_layer(spec_.activation), {names_.mlp_gate, names_.mlp_input});
    }
    block.then(names_.mlp_output, linear(spec_.mlp_width, width_, spec_.has_mlp_bias));
    if (!names_.mlp_output_norm.empty()) block.then(names_.mlp_output_norm, norm(width_));
    add_dropout(block, in_mlp("dropout"));
  }

  void add_dropout(Graph& block, const std::string& name) const {
    if (!names_.dropout.empty() || spec_.residual_dropout > 0) block.then(name, Dropout(spec_.residual_dropout));
  }

  const DecoderSpec& spec_;
  const DecoderSpec::Names& names_;
  std::int64_t width_;
};

}  // namespace

TextBackbone build_backbone(const Architecture& model, const DecoderSpec& spec, const BackboneOptions& options) {
  const DecoderSpec::Names& names = spec.names;
  const DecoderBlocks blocks(spec, model.width);
  const Embedding tokens(options.vocabulary, model.width, model.padding_id);

  Graph net;
  net.then("unpadded", DropPadding()).then(model.embedding, tokens);
  if (!names.positions.empty()) net.then(names.positions, Positions(spec.positions, model.width));
  if (spec.embedding_scale) net.then("scaled", Scale(*spec.embedding_scale));
  if (!names.dropout.empty()) net.then(names.dropout, Dropout(spec.embedding_dropout));
  for (std::int64_t index = 0; index < spec.depth; ++index) {
    net.then(cat(names.blocks, '.', index), recomputed_if(options.gradient_checkpointing, blocks.build(index)));
  }
  return {.graph = std::move(net),
          .embedding = tokens.weight,
          .final_norm = blocks.norm(model.width),
          .final_norm_name = names.final_norm};
}

}  // namespace trainctl
