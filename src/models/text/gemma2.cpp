#include "models/text/families.h"
#include "models/text/gemma.h"

namespace trainctl {
namespace {

/// Every second block slides, and attention's scores have a soft cap.
struct Gemma2Config final : GemmaConfig {
  std::optional<double> attn_logit_softcapping = 50;

  Gemma2Config() {
    vocab_size = 256000;
    max_position_embeddings = 8192;
    final_logit_softcapping = 30;
  }

  void describe_family(Fields& f) override {
    GemmaConfig::describe_family(f);
    f("attn_logit_softcapping", attn_logit_softcapping, "The bound that scores are bent towards.", {.above = 0});
  }

  std::string_view own_type() const override { return "gemma2"; }
  bool slides_by_default(std::int64_t block) const override { return block % 2 == 0; }

  Architecture architecture() const override {
    DecoderSpec spec = gemma_decoder();
    spec.attention_soft_cap = attn_logit_softcapping;
    return gemma_architecture("Gemma2", spec);
  }
};

}  // namespace

Kind families::gemma2() { return kind<Gemma2Config>("gemma2", ""); }

}  // namespace trainctl
