#pragma once

#include "core/layer.h"

namespace trainctl {

namespace kernels {
struct AttentionSettings;
}  // namespace kernels

struct AttentionOptions {
  std::int64_t heads = 1;
  /// Fewer than `heads` in grouped-query attention.
  std::optional<std::int64_t> key_heads;
  double dropout = 0;
  bool causal = false;
  /// Default: one over the root of a head's width.
  std::optional<double> scale;
  /// A score becomes cap * tanh(score / cap).
  std::optional<double> soft_cap;
  /// A query sees the keys that are less than this far from it: on both sides, unless attention is causal.
  std::optional<std::int64_t> window;
  /// RoPE's frequency for each pair of channels that it rotates. Empty for no RoPE.
  std::vector<float> frequencies;
  double rope_attention_factor = 1;
  /// A parameter of [buckets, heads] that is added to the scores, as relative_bias.h describes. Undefined for none.
  Tensor relative_bias;
};

/// Scaled dot-product attention. Its inputs are queries, keys and values, or one tensor that has them side by
/// side, as [samples, positions, width] or as the rows that DropPadding leaves. Keys are passed over where the side
/// input `attention_mask` is false.
class Attention final : public Layer {
 public:
  explicit Attention(AttentionOptions options) : options_(std::move(options)) {}

  const AttentionOptions& options() const { return options_; }

  /// ALiBi: each head takes its slope times the distance off a key's score.
  void penalise_distance(std::vector<float> slopes) { slopes_ = std::move(slopes); }
  bool penalises_distance() const { return !slopes_.empty(); }

  std::string kind() const override { return "attention"; }
  Tensors forward(const Tensors& given, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"relative_bias", options_.relative_bias}}; }

 private:
  /// With grouped queries, the three parts of one input differ in width. This takes them apart.
  Tensors split_if_grouped(const Tensors& inputs) const;
  kernels::AttentionSettings kernel_settings(const Tensors& inputs, std::int64_t positions,
                                             const Context& context) const;
  /// By the tuned kernel. Undefined if that does not suit.
  Tensor attend_tuned(const Tensors& inputs, const kernels::AttentionSettings& settings, const Context& context) const;
  /// The same, with the context's cache.
  Tensor attend_cached(const Tensors& inputs, const kernels::AttentionSettings& settings, const Context& context) const;
  /// On inputs with their padding. Where `is_token` is given and false, the result may be anything finite.
  Tensor mix(const Tensors& inputs, const Tensor& is_token, const Context& context);
  /// Nothing if it hides none of so many keys.
  std::optional<std::int64_t> window_among(std::int64_t keys) const {
    return options_.window < keys ? options_.window : std::nullopt;
  }
  double dropout_in(const Context& context) const { return context.mode == Mode::train ? options_.dropout : 0; }
  double scale_for(std::int64_t head_width) const;
  /// With RoPE, queries and keys that are rotated, and values. Otherwise the inputs as they are.
  Tensors with_positions(const Tensors& inputs, const Context& context) const;
  /// Queries, keys and values, with their last dimension cut into [heads, width of a head], and positions applied.
  std::vector<Tensor> heads_of(const Tensors& inputs, const Context& context) const;
  std::int64_t head_width(const Tensors& inputs) const;
  /// FlashAttention on sequences that lie end to end, which needs neither padding nor a mask.
  bool suits_flash(const Tensors& inputs, const Context& context) const;
  Tensor attend_flash(const Tensors& inputs, const Context& context) const;
  /// Each is [samples, heads, positions, width of a head].
  Tensor attend(const Tensor& queries, Tensor keys, Tensor values, const Context& context) const;

  AttentionOptions options_;
  std::vector<float> slopes_;
};

}  // namespace trainctl
