#include "models/text/families.h"
#include "models/text/gemma.h"

namespace trainctl {
namespace {

/// Most blocks slide, with a RoPE of their own. Each head's queries and keys are normalised.
struct Gemma3Config final : GemmaConfig {
  std::int64_t sliding_window_pattern = 6;
  double rope_local_base_freq = 10000;
  Section<RopeByLayerType> ropes;

  Gemma3Config() {
    vocab_size = 262208;
    max_position_embeddings = 131072;
    rope_theta = 1e6;
  }

  void describe_rope_parameters(Fields& f) override {
    f("rope_local_base_freq", rope_local_base_freq, "Takes the place of rope_theta in sliding blocks.", {.above = 0});
    f("rope_parameters", ropes, "The newer form of these three keys.", {.optional = true});
  }

  void describe_family(Fields& f) override {
    GemmaConfig::describe_family(f);
    f("sliding_window_pattern", sliding_window_pattern, "Without layer_types: one block in so many does not slide.",
      size);
    f.refuse({"attn_logit_softcapping"}, "Gemma 3 has no soft cap on attention; set it to None");
  }

  void resolve(Checker& check) override {
    GemmaConfig::resolve(check);
    if (rope_scaling && ropes) check.fail("rope_parameters", "rope_scaling is set too; keep one of them");
    check_rope(check, "rope_parameters", local_rope());
  }

  std::string_view own_type() const override { return "gemma3_text"; }
  std::int64_t positions() const override { return local_rope().longest_text(GemmaConfig::positions()); }

  bool slides_by_default(std::int64_t block) const override {
    return sliding_window_pattern > 0 && (block + 1) % sliding_window_pattern != 0;
  }

  RopeSettings rope() const override {
    return ropes && ropes->full_attention ? *ropes->full_attention : GemmaConfig::rope();
  }

  RopeSettings local_rope() const {
    return ropes && ropes->sliding_attention ? *ropes->sliding_attention : RopeSettings();
  }

  AttentionSpec attention_in(std::int64_t block) const override {
    AttentionSpec spec = GemmaConfig::attention_in(block);
    if (slides(block)) spec.rope = local_rope().spec(head_width(), rope_local_base_freq, max_position_embeddings);
    return spec;
  }

  Architecture architecture() const override {
    DecoderSpec spec = gemma_decoder();
    spec.names.query_norm = "self_attn.q_norm";
    spec.names.key_norm = "self_attn.k_norm";
    Architecture model = gemma_architecture("Gemma3Text", spec);
    model.language_model_class = "Gemma3ForCausalLM";
    return model;
  }
};

}  // namespace

Kind families::gemma3_text() { return kind<Gemma3Config>("gemma3_text", ""); }

}  // namespace trainctl
