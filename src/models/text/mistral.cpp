#include "models/text/families.h"
#include "models/text/llama_like.h"

namespace trainctl {
namespace {

/// Llama with a sliding window.
struct MistralConfig final : SlidingWindowConfig {
  MistralConfig() {
    vocab_size = 32000;
    intermediate_size = 14336;
    num_key_value_heads = 8;
    max_position_embeddings = 131072;
  }

  void describe_family(Fields& f) override { describe_windows(f); }
  std::string_view own_type() const override { return "mistral"; }
  Architecture architecture() const override { return architecture_of("Mistral", decoder()); }
};

}  // namespace

Kind families::mistral() { return kind<MistralConfig>("mistral", ""); }

}  // namespace trainctl
