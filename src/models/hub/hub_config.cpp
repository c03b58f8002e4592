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
                        "cache_implementation",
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
  if (is_among(key, {"attention_bias", "is_encoder_decoder", "lm_head_bias", "mlp_bias", "rope_interleaved",
                     "tie_encoder_decoder", "use_bidirectional_attention", "use_mrope"})) {
    return "false";
  }
  if (is_among(key, {"full_attn_mod", "interpolate_factor"})) return "1";
  if (key == "partial_rotary_factor") return "1.0";
  return key == "pruned_heads" ? "{}" : "";
}

bool is_given(const Node* value) { return value != nullptr && !value->is_none(); }

bool null_turns_off(const Field* field) {
  return field != nullptr && field->type.is_optional && !field->write().is_none();
}

/// Some keys only give the default of a list that has an entry for each block.
void refuse_hidden_overrides(const Node& config, const Node& overrides) {
  for (const auto& [key, list] : {std::pair("max_window_layers", "layer_types"),
                                  {"sliding_window_pattern", "layer_types"},
                                  {"use_sliding_window", "layer_types"},
                                  {"global_attn_every_n_layers", "layer_types"},
                                  {"global_rope_theta", "rope_parameters"},
                                  {"local_rope_theta", "rope_parameters"},
                                  {"no_rope_layer_interval", "no_rope_layers"}}) {
    if (!is_given(overrides.find(key)) || !is_given(config.find(list)) || overrides.find(list) != nullptr) continue;
    throw BadKey(cat("config_overrides.", key), "has no effect, since the config has ", list, "; add ", list, ": None");
  }
}

/// Gemma 3's rope_parameters have a section for each type of layer. This gives them the layout of `transformers` 4.
void flatten_layer_ropes(Node& config) {
  const Node* written = config.find("rope_parameters");
  if (!is_given(written)) return;
  const Node sections = *written;
  const Node* full = sections.find("full_attention");
  const Node* sliding = sections.find("sliding_attention");
  if (full == nullptr && sliding == nullptr) return;
  for (const Node& value : sliding != nullptr ? sliding->children : std::vector<Node>()) {
    if (value.key == "rope_theta") {
      config.set("rope_local_base_freq", value);
    } else if (value.text != "default") {
      throw BadKey("config_overrides", "cannot change a RoPE whose sliding_attention has ", value.key, ": ", value.text,
                   "; edit config.json in a copy of the model");
    }
  }
  config.erase("rope_parameters");
  if (!is_given(full)) return;
  Node scaling = *full;
  if (const Node* theta = full->find("rope_theta")) config.set("rope_theta", *theta);
  scaling.erase("rope_theta");
  config.set("rope_scaling", std::move(scaling));
}

/// Moves out of RoPE's section what has a key of its own too, since the section would count for more than an override.
void lift_rope_keys(Node& config) {
  flatten_layer_ropes(config);
  for (const char* name : {"rope_parameters", "rope_scaling"}) {
    Node* section = config.find(name);
    if (section == nullptr || section->find("partial_rotary_factor") == nullptr) continue;
    Node share = *section->find("partial_rotary_factor");
    section->erase("partial_rotary_factor");
    config.set("partial_rotary_factor", std::move(share));
  }
}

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

std::vector<const Node*> unknown_keys(const Node& config, const Fields& fields, bool is_causal) {
  std::vector<const Node*> unknown;
  for (const Node& value : config.children) {
    const std::string& key = value.key;
    if (value.is(Node::Kind::null) || fields.find(key) != nullptr || is_read_elsewhere(key) || changes_nothing(key)) {
      continue;
    }
    if (to_flow_yaml(value) != neutral_value(key, is_causal)) unknown.push_back(&value);
  }
  return unknown;
}

void refuse_unknown_keys(const Node& config, const Fields& fields, bool is_causal, const std::string& place) {
  std::vector<std::string> settings;
  std::vector<std::string> removals;
  for (const Node* value : unknown_keys(config, fields, is_causal)) {
    settings.push_back(value->children.empty() ? cat(value->key, ": ", to_flow_yaml(*value)) : value->key);
    removals.push_back(value->key + ": None");
  }
  if (settings.empty()) return;
  throw Error(ExitCode::bad_data, place, ": has ", join(settings, ", "),
              ", which trainctl does not implement; use an exported model, or to train without, add "
              "'config_overrides={",
              join(removals, ", "), "}'");
}

void keep_meant_nulls(Node& known, const Node& config, const Fields& fields) {
  for (const Node& value : config.children) {
    if (value.is(Node::Kind::null) && null_turns_off(fields.find(value.key))) known.set(value.key, value);
  }
}

void apply_config_overrides(Node& config, const Node& overrides, const Fields& fields) {
  const bool has_rope = fields.find("rope_theta") != nullptr;
  refuse_hidden_overrides(config, overrides);
  const auto is_of_rope = [](const Node& value) {
    return value.key.starts_with("rope_") || value.key == "partial_rotary_factor";
  };
  if (has_rope && std::ranges::any_of(overrides.children, is_of_rope)) lift_rope_keys(config);
  for (const Node& value : overrides.children) {
    const std::string& key = value.key;
    const Field* field = fields.find(key);
    const std::string path = "config_overrides." + key;
    if (has_rope && is_among(key, {"rope_theta", "rope_scaling", "rope_parameters"})) continue;
    if (value.is_none() && null_turns_off(field)) {
      config.set(key, Node());
      continue;
    }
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
