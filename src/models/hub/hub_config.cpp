#include "models/hub/hub_config.h"

#include <algorithm>

#include "base/error.h"
#include "config/yaml_writer.h"

namespace trainctl {
namespace {

/// Older releases of `transformers` kept the settings of `generate` in the config.
bool is_for_generation(std::string_view key) {
  return is_among(key, {"bad_words_ids",
                        "begin_suppress_tokens",
                        "decoder_start_token_id",
                        "diversity_penalty",
                        "do_sample",
                        "early_stopping",
                        "encoder_no_repeat_ngram_size",
                        "eos_token_ids",
                        "exponential_decay_length_penalty",
                        "forced_bos_token_id",
                        "forced_eos_token_id",
                        "length_penalty",
                        "max_length",
                        "max_new_tokens",
                        "min_length",
                        "no_repeat_ngram_size",
                        "num_beam_groups",
                        "num_beams",
                        "num_return_sequences",
                        "output_scores",
                        "prefix",
                        "remove_invalid_values",
                        "repetition_penalty",
                        "return_dict_in_generate",
                        "suppress_tokens",
                        "temperature",
                        "top_k",
                        "top_p",
                        "typical_p"});
}

bool changes_nothing(std::string_view key) {
  // How Python computes the same numbers, and which it returns.
  const bool is_of_python = is_among(
      key, {"attn_implementation", "chunk_size_feed_forward", "is_decoder", "output_attentions", "output_hidden_states",
            "output_past", "return_dict", "tf_legacy_loss", "torchscript", "use_bfloat16", "xla_device"});
  // Notes that training programs leave, and settings of libraries that wrap the model.
  const bool is_note =
      is_among(key, {"directionality", "finetuning_task", "is_llama_config", "max_sequence_length", "n_special",
                     "name_or_path", "predict_special_tokens", "sbert_ce_default_activation_function",
                     "sentence_transformers", "transformers.js_config", "unsloth_fixed", "unsloth_version"}) ||
      key.starts_with("pooler_") || key.starts_with('_');
  return is_of_python || is_note || is_for_generation(key) || key.ends_with("_token_id");
}

/// The head and the tokenizer read these.
bool is_read_elsewhere(std::string_view key) {
  return is_among(key, {"num_labels", "problem_type", "tokenizer_class"});
}

/// The one value with which a key asks for what is built here; empty if it has none.
std::string_view neutral_value(std::string_view key, bool is_causal) {
  if (key == "is_causal") return is_causal ? "true" : "false";
  if (is_among(key, {"is_encoder_decoder", "rope_interleaved", "tie_encoder_decoder"})) return "false";
  if (key == "partial_rotary_factor") return "1.0";
  return key == "pruned_heads" ? "{}" : "";
}

bool is_given(const Node* value) { return value != nullptr && !value->is_none(); }

/// `transformers` 4 writes rope_theta beside rope_scaling, and 5 writes it inside rope_parameters. An override under
/// any of these names must reach the model, and leave the rest as it was. The result has the layout that both read.
void override_rope(Node& config, const Node& overrides) {
  const auto section_of = [](const Node& tree) {
    const Node* scaling = tree.find("rope_scaling");
    const Node* parameters = tree.find("rope_parameters");
    return is_given(scaling) || parameters == nullptr ? scaling : parameters;
  };
  // Of a config that has both, None removes only the one that it names.
  for (const auto& [name, other] :
       {std::pair("rope_scaling", "rope_parameters"), {"rope_parameters", "rope_scaling"}}) {
    const Node* removal = overrides.find(name);
    if (removal == nullptr || !removal->is_none() || !is_given(config.find(name)) || !is_given(config.find(other))) {
      continue;
    }
    Node rest = overrides;
    rest.erase(name);
    if (const Node* theta = config.find(name)->find("rope_theta");
        theta != nullptr && config.find(other)->find("rope_theta") == nullptr) {
      config.set("rope_theta", Node(*theta));
    }
    config.erase(name);
    override_rope(config, rest);
    return;
  }
  const Node* change = section_of(overrides);
  const Node* theta = overrides.find("rope_theta");
  if (change == nullptr && theta == nullptr) return;
  if (is_given(overrides.find("rope_scaling")) && is_given(overrides.find("rope_parameters"))) {
    throw BadKey("config_overrides.rope_parameters", "rope_scaling is set too; keep one of them");
  }
  if (theta != nullptr && change != nullptr && change->find("rope_theta") != nullptr) {
    throw BadKey("config_overrides.rope_theta", change->key, " has one too; keep one of them");
  }

  Node section = is_given(section_of(config)) ? *section_of(config) : Node::of(Node::Kind::mapping);
  const auto lift_theta = [&] {
    if (const Node* inner = section.find("rope_theta")) config.set("rope_theta", *inner);
    section.erase("rope_theta");
  };
  lift_theta();
  if (change != nullptr) {
    const bool names_type = change->find("rope_type") != nullptr || change->find("type") != nullptr;
    if (names_type || !change->is(Node::Kind::mapping)) section = change->is_none() ? Node() : *change;
    for (const Node& value : change->children) section.set(value.key, value);
    lift_theta();
  }
  if (theta != nullptr) config.set("rope_theta", *theta);
  if (!is_given(config.find("rope_theta"))) config.erase("rope_theta");
  config.erase("rope_parameters");
  config.erase("rope_scaling");
  if (!section.children.empty() || section.is(Node::Kind::scalar)) config.set("rope_scaling", std::move(section));
}

}  // namespace

void refuse_unknown_keys(const Node& config, const Fields& fields, bool is_causal, const std::string& place) {
  std::vector<std::string> settings;
  std::vector<std::string> removals;
  for (const Node& value : config.children) {
    const std::string& key = value.key;
    if (value.is(Node::Kind::null) || fields.find(key) != nullptr || is_read_elsewhere(key) || changes_nothing(key)) {
      continue;
    }
    const std::string text = to_flow_yaml(value);
    if (text == neutral_value(key, is_causal)) continue;
    settings.push_back(value.children.empty() ? cat(key, ": ", text) : key);
    removals.push_back(key + ": None");
  }
  if (settings.empty()) return;
  throw Error(ExitCode::bad_data, place, ": has ", join(settings, ", "),
              ", which trainctl does not implement; use an exported model, or to train without, add "
              "'config_overrides={",
              join(removals, ", "), "}'");
}

void apply_config_overrides(Node& config, const Node& overrides, const Fields& fields) {
  const bool has_rope = fields.find("rope_theta") != nullptr;
  for (const Node& value : overrides.children) {
    const std::string& key = value.key;
    const Field* field = fields.find(key);
    const std::string path = "config_overrides." + key;
    if (has_rope && is_among(key, {"rope_theta", "rope_scaling", "rope_parameters"})) continue;
    if (value.is_none()) {
      if (!config.erase(key) && field == nullptr) throw BadKey(path, "the config has no such key; remove this one");
      continue;
    }
    const bool is_inert = field != nullptr && field->shape == Field::Shape::inert;
    if (is_inert && key != "id2label" && !key.ends_with("_token_id")) {
      throw BadKey(path, "has no effect; ",
                   key == "gradient_checkpointing" ? "set the model's own key of this name" : "remove it");
    }
    config.set(key, value);
  }
  if (has_rope) override_rope(config, overrides);
}

bool changes_outputs(const Node& overrides) {
  return std::ranges::any_of(overrides.children, [](const Node& value) {
    const std::string& key = value.key;
    return key.find("drop") == std::string::npos && !changes_nothing(key) &&
           !is_among(key, {"id2label", "initializer_range"});
  });
}

}  // namespace trainctl
