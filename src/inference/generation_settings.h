#pragma once

#include <vector>

#include "base/assets.h"
#include "inference/token_sampling.h"

namespace trainctl {

/// What the command line says. It wins over the model's generation_config.json.
struct GenerationChoices {
  std::optional<std::int64_t> max_new_tokens;
  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::vector<std::string> stops;
  bool ignores_config = false;
};

struct GenerationSettings {
  std::int64_t max_new_tokens = 0;
  SamplingSettings sampling;
  double repetition_penalty = 1;
  std::vector<std::int64_t> suppressed_tokens;
  std::vector<std::string> stops;
};

/// Throws for a key of the config that would change the text, and is not implemented. `place` names the model.
GenerationSettings generation_settings(const GenerationChoices& choices, const Assets& assets, bool is_chat,
                                       const std::string& place);

}  // namespace trainctl
