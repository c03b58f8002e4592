#include "models/text/families.h"
#include "models/text/llama_like.h"

namespace trainctl {
namespace {

/// Llama whose later blocks may slide.
struct QwenConfig : SlidingWindowConfig {
  bool use_sliding_window = false;
  std::int64_t max_window_layers = 28;

  QwenConfig() {
    vocab_size = 151936;
    intermediate_size = 22016;
    num_key_value_heads = 32;
    max_position_embeddings = 32768;
  }

  void describe_family(Fields& f) override {
    describe_windows(f);
    f("use_sliding_window", use_sliding_window, "Whether sliding_window counts.");
    f("max_window_layers", max_window_layers, "Without layer_types: the first block that slides.", {.min = 0});
  }

  std::optional<std::int64_t> window() const override { return use_sliding_window ? sliding_window : std::nullopt; }
  bool slides_by_default(std::int64_t block) const override { return window() && block >= max_window_layers; }
};

/// Its queries, keys and values have a bias. Qwen 2.5 is one too.
struct Qwen2Config final : QwenConfig {
  std::string_view own_type() const override { return "qwen2"; }

  Architecture architecture() const override {
    DecoderSpec spec = decoder();
    spec.has_qkv_bias = true;
    return architecture_of("Qwen2", spec);
  }
};

/// It normalises each head's queries and keys.
struct Qwen3Config final : QwenConfig {
  bool attention_bias = false;

  Qwen3Config() { head_dim = 128; }

  void describe_family(Fields& f) override {
    QwenConfig::describe_family(f);
    f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
  }

  std::string_view own_type() const override { return "qwen3"; }

  Architecture architecture() const override {
    DecoderSpec spec = decoder();
    spec.names.query_norm = "self_attn.q_norm";
    spec.names.key_norm = "self_attn.k_norm";
    spec.has_qkv_bias = attention_bias;
    spec.has_attention_output_bias = attention_bias;
    return architecture_of("Qwen3", spec);
  }
};

}  // namespace

Kind families::qwen2() { return kind<Qwen2Config>("qwen2", ""); }
Kind families::qwen3() { return kind<Qwen3Config>("qwen3", ""); }

}  // namespace trainctl
