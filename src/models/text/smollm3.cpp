#include "models/text/families.h"
#include "models/text/llama_like.h"

namespace trainctl {
namespace {

/// Llama in which some blocks have no RoPE (NoPE).
struct SmolLm3Config final : SlidingWindowConfig {
  bool use_sliding_window = false;
  std::optional<std::vector<std::int64_t>> no_rope_layers;
  std::int64_t no_rope_layer_interval = 4;
  bool attention_bias = false;
  bool mlp_bias = false;

  SmolLm3Config() {
    vocab_size = 128256;
    num_hidden_layers = 36;
    hidden_size = 2048;
    num_attention_heads = 16;
    num_key_value_heads = 4;
    max_position_embeddings = 32768;
    rope_theta = 2e6;
    tie_word_embeddings = true;
    pad_token_id = 128004;
    sliding_window = std::nullopt;
  }

  void describe_family(Fields& f) override {
    describe_windows(f);
    f("use_sliding_window", use_sliding_window, "Whether sliding_window counts.");
    f("no_rope_layers", no_rope_layers, "For each block, 1 if it has RoPE and 0 if not.", {.min = 0, .max = 1});
    f("no_rope_layer_interval", no_rope_layer_interval, "Without no_rope_layers: one block in so many has none.", size);
    f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
    f("mlp_bias", mlp_bias, "Give the MLP's a bias.");
    // Published configs have this key of Qwen's, which `transformers` does not read.
    f.ignore({"max_window_layers"});
  }

  void resolve(Checker& check) override {
    if (no_rope_layers && std::ssize(*no_rope_layers) < num_hidden_layers) {
      check.fail("no_rope_layers", "names ", counted(std::ssize(*no_rope_layers), "block"),
                 ", but num_hidden_layers is ", num_hidden_layers, "; give one for each, or set it to None");
    }
    if (check.is_valid("no_rope_layers") && check.is_valid("no_rope_layer_interval")) {
      SlidingWindowConfig::resolve(check);
    }
  }

  std::string_view own_type() const override { return "smollm3"; }
  std::optional<std::int64_t> window() const override { return use_sliding_window ? sliding_window : std::nullopt; }
  bool slides_by_default(std::int64_t block) const override { return window() && !has_rope(block); }

  bool has_rope(std::int64_t block) const {
    if (no_rope_layers) return no_rope_layers->at(static_cast<std::size_t>(block)) != 0;
    return (block + 1) % no_rope_layer_interval != 0;
  }

  AttentionSpec attention_in(std::int64_t block) const override {
    AttentionSpec spec = SlidingWindowConfig::attention_in(block);
    if (!has_rope(block)) spec.rope = {};
    return spec;
  }

  Architecture architecture() const override {
    DecoderSpec spec = decoder();
    spec.has_qkv_bias = attention_bias;
    spec.has_attention_output_bias = attention_bias;
    spec.has_mlp_bias = mlp_bias;
    return architecture_of("SmolLM3", spec);
  }
};

}  // namespace

Kind families::smollm3() { return kind<SmolLm3Config>("smollm3", ""); }

}  // namespace trainctl
