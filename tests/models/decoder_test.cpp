#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "core/model.h"
#include "models/text/families.h"
#include "models/text/heads.h"
#include "models/text/transformer_config.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

constexpr std::int64_t decoder_vocabulary = 23;

Graph random_decoder(const std::string& family, const std::string& keys) {
  const std::unique_ptr<Hparams> config = text_families().find(family)->make();
  Problems problems;
  read_hparams(*config, yaml(keys), problems);
  problems.throw_if_any();
  const Architecture model = static_cast<const TransformerConfig&>(*config).architecture();
  Graph net = with_head(build_backbone(model, std::get<DecoderSpec>(model.backbone), {decoder_vocabulary}), model,
                        {.kind = HeadKind::causal_lm, .outputs = decoder_vocabulary});
  for (const StoreEntry& entry : gather_tensors(net)) {
    kernels::fill_normal(entry.tensor, RandomKey(1).with(entry.name), entry.tensor.dim() == 1 ? 1 : 0.3);
  }
  return net;
}

/// The logits of all positions: of the first `prompt` at once, and then of one at a time.
Tensor logits_through_cache(Graph& net, const Tensor& ids, const Tensor& mask, std::int64_t prompt) {
  AttentionCache cache;
  std::vector<Tensor> logits;
  for (std::int64_t end = prompt; end <= ids.size(1); ++end) {
    const NamedTensors side = {{"attention_mask", mask.slice(1, 0, end)}};
    logits.push_back(net.forward({ids.slice(1, cache.length, end)}, {.side = &side, .cache = &cache})[0]);
    cache.length = end;
  }
  return at::cat(logits, 1);
}

}  // namespace

TEST_CASE("with a cache and padding on the left, a decoder gives each row the logits that it gets alone") {
  const auto llama_like = [](const std::string& more) {
    return "{num_hidden_layers: 2, hidden_size: 16, intermediate_size: 8, num_attention_heads: 4, head_dim: 8, "
           "num_key_value_heads: 2, pad_token_id: 0, " +
           more + "}";
  };
  const std::map<std::string, std::string> configs = {
      {"gpt2", "{n_layer: 2, n_head: 2, n_embd: 16, n_positions: 30}"},
      {"llama", llama_like("rope_scaling: {rope_type: yarn, factor: 4}")},
      {"mistral", llama_like("sliding_window: 3")},
      {"qwen2", llama_like("sliding_window: 3, use_sliding_window: true, max_window_layers: 1")},
      {"qwen3", llama_like("rope_theta: 50")},
      {"gemma2", llama_like("sliding_window: 3, query_pre_attn_scalar: 4, attn_logit_softcapping: 1")},
      {"gemma3_text", llama_like("sliding_window: 3, query_pre_attn_scalar: 4, sliding_window_pattern: 2")},
      {"phi3", llama_like("sliding_window: 3, partial_rotary_factor: 0.5")},
      {"smollm3", llama_like("no_rope_layer_interval: 2")}};
  // It is long enough for the cache to grow.
  constexpr std::int64_t length = 30;
  const std::vector<std::int64_t> paddings = {0, 2, 6};
  const Tensor ids = at::arange(3 * length).square().remainder(decoder_vocabulary).view({3, length});
  const Tensor mask = ids.new_ones(ids.sizes(), at::kBool);
  for (std::int64_t row = 0; row < 3; ++row) mask[row].slice(0, 0, paddings.at(row)).fill_(false);

  const at::NoGradGuard no_grad;
  for (const auto& config : configs) {
    Graph net = random_decoder(config.first, config.second);
    const Tensor together = logits_through_cache(net, ids, mask, 7);
    CHECK(together.isfinite().all().item<bool>());
    for (std::int64_t row = 0; row < 3; ++row) {
      CAPTURE(config.first, row);
      const Tensor alone = net.forward({ids[row].slice(0, paddings.at(row)).unsqueeze(0)}, {})[0];
      CHECK(distance(together[row].slice(0, paddings.at(row)), alone[0]) < 1e-5);
    }
  }
}

}  // namespace trainctl::test
