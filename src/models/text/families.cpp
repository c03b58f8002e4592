#include "models/text/families.h"

namespace trainctl {

const Registry& text_families() {
  static const Registry all{
      .kinds =
          {
              families::bert(),
              families::gpt2(),
              families::llama(),
              families::roberta(),
              families::distilbert(),
              families::xlm_roberta(),
              families::camembert(),
              families::mpnet(),
              families::modernbert(),
              families::mistral(),
              families::qwen2(),
              families::qwen3(),
              families::gemma2(),
              families::gemma3_text(),
              families::phi3(),
              families::smollm3(),
          },
      .refusals = {{{"gemma3"},
                    "also takes images, and only its text model is built in; name a gemma3_text model, such as Gemma 3 "
                    "1B, or save this one's language_model and lm_head as a Gemma3ForCausalLM"},
                   {{"t5", "mt5", "bart", "mbart", "marian", "pegasus"}, encoder_decoder_refusal}}};
  return all;
}

}  // namespace trainctl
