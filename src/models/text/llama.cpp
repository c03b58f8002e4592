#include "models/text/families.h"
#include "models/text/llama_like.h"
#include "models/text/transformer_model.h"

namespace trainctl {
namespace {

struct LlamaConfig final : LlamaLikeConfig {
  bool attention_bias = false;
  bool mlp_bias = false;

  void describe_family(Fields& f) override {
    f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
    f("mlp_bias", mlp_bias, "Give the MLP's a bias.");
  }

  void resolve(Checker& check) override {
    // `transformers` asks for this even where head_dim is given.
    require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
    LlamaLikeConfig::resolve(check);
  }

  std::string_view own_type() const override { return "llama"; }

  Architecture architecture() const override {
    DecoderSpec spec = decoder();
    spec.has_qkv_bias = attention_bias;
    spec.has_attention_output_bias = attention_bias;
    spec.has_mlp_bias = mlp_bias;
    return architecture_of("Llama", spec);
  }
};

}  // namespace

Kind families::llama() { return kind<LlamaConfig>("llama", ""); }

Kind model_keys::llama() {
  return kind<CausalTransformer<LlamaConfig>>(
      "llama", "Llama, which predicts the next token, with rotary positions and grouped-query attention.");
}

}  // namespace trainctl
