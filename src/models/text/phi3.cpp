#include "models/text/families.h"
#include "models/text/llama_like.h"

namespace trainctl {
namespace {

/// Llama with one layer for queries, keys and values, and one for the MLP's gate and input. Phi-4 is one too.
struct Phi3Config final : SlidingWindowConfig {
  std::int64_t original_max_position_embeddings = 4096;
  double partial_rotary_factor = 1;
  double resid_pdrop = 0;

  Phi3Config() {
    vocab_size = 32064;
    hidden_size = 3072;
    intermediate_size = 8192;
    max_position_embeddings = 4096;
    rms_norm_eps = 1e-5;
    pad_token_id = 32000;
    sliding_window = std::nullopt;
  }

  void describe_family(Fields& f) override {
    f("sliding_window", sliding_window, "How many tokens a block sees, with the latest.", size);
    f("original_max_position_embeddings", original_max_position_embeddings, "For longrope: the original length.",
      {.min = 2, .max = 1e9});
    f("partial_rotary_factor", partial_rotary_factor, "The share of a head that is rotated.", {.above = 0, .max = 1});
    f("resid_pdrop", resid_pdrop, "Dropout on what a block adds.", share);
    // Published configs name a copy of the class's code, and a dropout that the class does not apply.
    f.ignore({"auto_map", "embd_pdrop"});
  }

  void resolve(Checker& check) override {
    SlidingWindowConfig::resolve(check);
    const RopeType method = rope().method();
    if (method != RopeType::unscaled && method != RopeType::longrope) {
      check.fail(rope_key(), "phi3 scales RoPE only by longrope; change the rope_type");
    }
  }

  std::string_view own_type() const override { return "phi3"; }
  bool has_partial_rope() const override { return true; }

  RopeSettings rope() const override {
    RopeSettings settings = SlidingWindowConfig::rope();
    settings.original_max_position_embeddings = original_max_position_embeddings;
    if (!settings.partial_rotary_factor) settings.partial_rotary_factor = partial_rotary_factor;
    return settings;
  }

  Architecture architecture() const override {
    DecoderSpec spec = decoder();
    spec.names.query_key_value = {"self_attn.qkv_proj"};
    spec.names.mlp_gate = "mlp.gate_up_proj";
    spec.names.mlp_input = "";
    spec.residual_dropout = resid_pdrop;
    return architecture_of("Phi3", spec);
  }
};

}  // namespace

Kind families::phi3() { return kind<Phi3Config>("phi3", ""); }

}  // namespace trainctl
