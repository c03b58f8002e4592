#include "inference/run_decoder.h"

#include "data/text/text.h"
#include "text/generation_config.h"

namespace trainctl {

Decoder decoder_for(const StoredRun& run, Model& model, const GenerationChoices& choices, bool is_chat,
                    std::int64_t seed) {
  const DataInfo& data = run.checkpoint.data;
  if (is_chat) list_end_of_turn(model.assets, data.text.tokenizer);
  const ModelNeeds needs = needs_of_model(run.recipe, &model.assets);
  return {model,
          run.tokenizer(),
          generation_settings(choices, model.assets, is_chat, run.name),
          {.name = run.name,
           .window = needs.takes_all_positions && needs.is_for_text ? needs.positions : data.input_shape[0],
           .has_cache = needs.is_for_text,
           .is_chat = is_chat,
           .end_tokens = end_tokens(model.assets, run.tokenizer()),
           .key = RandomKey(seed).with("generation")}};
}

}  // namespace trainctl
