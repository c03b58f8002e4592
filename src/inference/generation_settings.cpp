#include "inference/generation_settings.h"

#include <algorithm>

#include "base/error.h"
#include "config/codec.h"
#include "config/yaml_writer.h"
#include "io/files/json_tree.h"

namespace trainctl {
namespace {

/// Each is a way of decoding that is not implemented, with the value that turns it off.
void refuse_other_decoding(const Node& config) {
  constexpr std::array<std::pair<std::string_view, double>, 9> neutral_numbers = {{{"num_beams", 1},
                                                                                   {"no_repeat_ngram_size", 0},
                                                                                   {"typical_p", 1},
                                                                                   {"epsilon_cutoff", 0},
                                                                                   {"eta_cutoff", 0},
                                                                                   {"penalty_alpha", 0},
                                                                                   {"guidance_scale", 1},
                                                                                   {"min_length", 0},
                                                                                   {"min_new_tokens", 0}}};
  for (const Node& value : config.children) {
    if (value.is_none()) continue;
    const auto* number = std::ranges::find(neutral_numbers, value.key, &std::pair<std::string_view, double>::first);
    const bool is_on = number != neutral_numbers.end()
                           ? Codec<double>::read(value) != number->second
                           : is_among(value.key, {"bad_words_ids", "begin_suppress_tokens", "sequence_bias", "top_h",
                                                  "forced_bos_token_id", "forced_eos_token_id", "dola_layers",
                                                  "exponential_decay_length_penalty", "watermarking_config"});
    if (is_on) throw BadValue("has ", value.key, ": ", to_flow_yaml(value), ", which trainctl does not implement");
  }
}

template <class T>
std::optional<T> config_value(const Node& config, std::string_view key) {
  const Node* value = config.find(key);
  return value != nullptr && !value->is_none() ? std::optional(Codec<T>::read(*value)) : std::nullopt;
}

GenerationSettings settings_of_config(const Node& config, bool is_chat, bool is_told_to_sample) {
  constexpr std::int64_t usual_answer = 1024;
  constexpr std::int64_t usual_continuation = 200;
  constexpr std::int64_t top_k_of_transformers = 50;
  refuse_other_decoding(config);
  GenerationSettings settings{
      .max_new_tokens =
          config_value<std::int64_t>(config, "max_new_tokens").value_or(is_chat ? usual_answer : usual_continuation),
      .sampling = {.temperature = config_value<double>(config, "temperature").value_or(1),
                   .top_p = config_value<double>(config, "top_p").value_or(1),
                   .min_p = config_value<double>(config, "min_p").value_or(0)},
      .repetition_penalty = config_value<double>(config, "repetition_penalty").value_or(1),
      .suppressed_tokens =
          config_value<std::vector<std::int64_t>>(config, "suppress_tokens").value_or(std::vector<std::int64_t>()),
      .stops = config_value<std::vector<std::string>>(config, "stop_strings").value_or(std::vector<std::string>())};
  SamplingSettings& sampling = settings.sampling;
  if (sampling.temperature < 0 || sampling.top_p <= 0 || sampling.top_p > 1 || settings.repetition_penalty <= 0) {
    throw BadValue("its temperature, top_p or repetition_penalty is out of range");
  }
  const std::optional<bool> samples = config_value<bool>(config, "do_sample");
  const std::int64_t top_k =
      config_value<std::int64_t>(config, "top_k").value_or(samples == true ? top_k_of_transformers : 0);
  if (top_k > 0) sampling.top_k = top_k;
  if (!samples.value_or(!is_chat) && !is_told_to_sample) sampling.temperature = 0;
  std::erase(settings.stops, "");
  return settings;
}

}  // namespace

GenerationSettings generation_settings(const GenerationChoices& choices, const Assets& assets, bool is_chat,
                                       const std::string& place) {
  const std::string file = cat(place, ": ", generation_config_file);
  const bool has_config = !choices.ignores_config && assets.contains(generation_config_file);
  const Node config = has_config ? parse_json_object(assets.at(generation_config_file), file) : Node();
  GenerationSettings settings;
  try {
    settings = settings_of_config(config, is_chat, choices.top_k || choices.top_p || choices.min_p);
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, file, ": ", error.what(), "; add --no_generation_config to do without that file");
  }
  SamplingSettings& sampling = settings.sampling;
  sampling.temperature = choices.temperature.value_or(sampling.temperature);
  if (choices.top_k) sampling.top_k = choices.top_k;
  sampling.top_p = choices.top_p.value_or(sampling.top_p);
  sampling.min_p = choices.min_p.value_or(sampling.min_p);
  settings.max_new_tokens = choices.max_new_tokens.value_or(settings.max_new_tokens);
  settings.repetition_penalty = choices.repetition_penalty.value_or(settings.repetition_penalty);
  settings.stops.insert(settings.stops.end(), choices.stops.begin(), choices.stops.end());
  return settings;
}

}  // namespace trainctl
