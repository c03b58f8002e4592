// llama.cpp has a fixed graph for each architecture, and reads only some of a config's settings. Each setting that it
// does not read must have the value that the graph assumes.

#include "export/gguf_model.h"

#include <cmath>

#include "base/json_text.h"
#include "base/log.h"
#include "io/files/json_tree.h"
#include "models/text/llama_like.h"

namespace trainctl {
namespace {

struct GgufFamily {
  std::string_view model_type;
  std::string_view architecture;
  std::vector<RopeType> rope_scalings;
  bool has_interleaved_rope = false;
  bool has_gelu = false;  ///< In its tanh form. The others have SiLU.
  bool takes_biases = false;
  bool takes_head_width = true;
  std::int64_t window_period = 0;  ///< The last of so many blocks sees the whole text. 0 if there are no windows.
  std::int64_t nope_period = 0;    ///< The last of so many blocks has no RoPE.
  std::int64_t depth_of_27b = 0;   ///< Gemma's largest size scales attention by the model's width.
};

const GgufFamily& gguf_family(const TransformerConfig& config) {
  using enum RopeType;
  static const std::vector<GgufFamily> all = {
      {.model_type = "gpt2", .architecture = "gpt2", .has_gelu = true, .takes_biases = true},
      {.model_type = "llama",
       .architecture = "llama",
       .rope_scalings = {linear, llama3, yarn},
       .has_interleaved_rope = true,
       .takes_biases = true},
      {.model_type = "mistral",
       .architecture = "llama",
       .rope_scalings = {linear, llama3, yarn},
       .has_interleaved_rope = true},
      {.model_type = "qwen2",
       .architecture = "qwen2",
       .rope_scalings = {linear, yarn},
       .takes_biases = true,
       .takes_head_width = false},
      {.model_type = "qwen3", .architecture = "qwen3", .rope_scalings = {linear, yarn}},
      {.model_type = "gemma2", .architecture = "gemma2", .has_gelu = true, .window_period = 2, .depth_of_27b = 46},
      {.model_type = "gemma3_text",
       .architecture = "gemma3",
       .rope_scalings = {linear},
       .has_gelu = true,
       .window_period = 6,
       .depth_of_27b = 62},
      {.model_type = "phi3", .architecture = "phi3", .rope_scalings = {longrope}, .takes_head_width = false},
      {.model_type = "smollm3",
       .architecture = "smollm3",
       .rope_scalings = {linear, yarn},
       .has_interleaved_rope = true,
       .nope_period = 4}};
  const auto found = std::ranges::find(all, config.own_type(), &GgufFamily::model_type);
  if (found == all.end()) throw BadValue("the model_type ", config.own_type());
  return *found;
}

bool is_nearly(double first, double second) { return std::abs(first - second) <= 1e-6 * std::abs(second); }

class GgufHyperparameters {
 public:
  GgufHyperparameters(GgufWriter& writer, const TransformerConfig& config)
      : writer_(writer),
        config_(config),
        family_(gguf_family(config)),
        model_(config.architecture()),
        decoder_(std::get<DecoderSpec>(model_.backbone)) {}

  void add(const std::string& config_text) {
    check_layers();
    check_attention_scale();
    writer_.add_string("general.architecture", family_.architecture);
    writer_.add_count(key("block_count"), decoder_.depth);
    writer_.add_count(key("embedding_length"), model_.width);
    writer_.add_count(key("feed_forward_length"), decoder_.mlp_width);
    writer_.add_count(key("attention.head_count"), decoder_.heads);
    writer_.add_count(key("attention.head_count_kv"), decoder_.key_heads.value_or(decoder_.heads));
    writer_.add_count(key("attention.key_length"), decoder_.head_width);
    writer_.add_count(key("attention.value_length"), decoder_.head_width);
    const bool has_rms_norm = decoder_.norm != NormKind::layer;
    writer_.add_float(key(has_rms_norm ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon"),
                      decoder_.norm_eps);
    add_soft_caps();
    if (const auto* rotary = dynamic_cast<const LlamaLikeConfig*>(&config_)) add_rope(*rotary);
    if (family_.architecture == "gemma3") add_local_rope(nlohmann::json::parse(standard_json(config_text)));
    add_lengths();
  }

 private:
  std::string key(std::string_view name) const { return cat(family_.architecture, '.', name); }

  void check_layers() const {
    using enum Activation;
    const Activation used = decoder_.activation;
    if (family_.has_gelu ? used != gelu_new && used != gelu_pytorch_tanh : used != silu && used != swish) {
      throw BadValue("the activation ", Codec<Activation>::write(used).text);
    }
    if (!family_.takes_biases && decoder_.has_qkv_bias) throw BadValue("attention_bias");
    if (!family_.takes_biases && decoder_.has_mlp_bias) throw BadValue("mlp_bias");
    if (!family_.takes_head_width && decoder_.heads * decoder_.head_width != model_.width) {
      throw BadValue("a head_dim of ", decoder_.head_width);
    }
    if (family_.architecture == "gemma2" && !model_.language_head.is_tied) throw BadValue("tie_word_embeddings: false");
    std::int64_t number = 0;
    for (const AttentionSpec& block : decoder_.attention) {
      ++number;
      const bool lacks_rope = family_.nope_period > 0 && number % family_.nope_period == 0;
      if (block.rope.frequencies.empty() != lacks_rope) throw BadValue("no_rope_layers in this order");
      if (family_.window_period > 0 && block.window.has_value() == (number % family_.window_period == 0)) {
        throw BadValue("layer_types in this order");
      }
    }
  }

  void check_attention_scale() const {
    if (decoder_.scales_attention_by_depth) throw BadValue("scale_attn_by_inverse_layer_idx");
    const std::int64_t width =
        decoder_.depth == family_.depth_of_27b ? model_.width / decoder_.heads : decoder_.head_width;
    const double assumed = 1 / std::sqrt(static_cast<double>(width));
    if (is_nearly(decoder_.attention_scale.value_or(assumed), assumed)) return;
    if (family_.architecture == "gpt2") throw BadValue("scale_attn_weights: false");
    throw BadValue("a query_pre_attn_scalar other than ", width);
  }

  void add_soft_caps() {
    for (const auto& [name, cap] : {std::pair("attn_logit_softcapping", decoder_.attention_soft_cap),
                                    {"final_logit_softcapping", model_.language_head.soft_cap}}) {
      if (cap) writer_.add_float(key(name), *cap);
      if (!cap && family_.architecture == "gemma2") throw BadValue(name, ": null");
    }
  }

  /// llama.cpp divides each frequency by its factor.
  void add_rope_factors(const std::string& name, const std::vector<double>& factors) {
    const auto bytes = [floats = std::vector<float>(factors.begin(), factors.end())] {
      return std::string(reinterpret_cast<const char*>(floats.data()), floats.size() * sizeof(float));
    };
    writer_.add_tensor({.name = name, .shape = {std::ssize(factors)}, .bytes = bytes});
  }

  void add_rope(const LlamaLikeConfig& config) {
    const RopeSettings rope = config.rope();
    const RopeType method = rope.method();
    if (method != RopeType::unscaled && std::ranges::count(family_.rope_scalings, method) == 0) {
      throw BadValue("the rope_type ", Codec<RopeType>::write(method).text);
    }
    const std::int64_t positions = config.max_position_embeddings;
    const std::int64_t original_length = rope.original_max_position_embeddings.value_or(positions);
    const double theta = rope.rope_theta.value_or(config.rope_theta);
    const RopeSpec scaled = rope.spec(decoder_.head_width, theta, positions);
    writer_.add_count(key("rope.dimension_count"), rope.rotary_width(decoder_.head_width));
    writer_.add_float(key("rope.freq_base"), theta);

    const double factor = rope.factor.value_or(static_cast<double>(positions) / static_cast<double>(original_length));
    if (method == RopeType::linear || method == RopeType::yarn) {
      writer_.add_string(key("rope.scaling.type"), Codec<RopeType>::write(method).text);
      writer_.add_float(key("rope.scaling.factor"), factor);
    }
    if (method == RopeType::yarn || method == RopeType::longrope) {
      writer_.add_count(key("rope.scaling.original_context_length"), original_length);
      // llama.cpp applies YaRN's usual factor itself.
      const double usual = method == RopeType::yarn && factor > 1 ? 1 + (0.1 * std::log(factor)) : 1;
      writer_.add_float(key("rope.scaling.attn_factor"), scaled.attention_factor / usual);
    }
    if (rope.beta_fast.value_or(32) != 32) throw BadValue("a beta_fast other than 32");
    if (rope.beta_slow.value_or(1) != 1) throw BadValue("a beta_slow other than 1");
    if (!rope.truncate.value_or(true)) throw BadValue("truncate: false");

    if (method == RopeType::llama3) {
      const RopeSpec plain = RopeSettings().spec(decoder_.head_width, theta, positions);
      std::vector<double> factors;
      std::ranges::transform(plain.frequencies, scaled.frequencies, std::back_inserter(factors), std::divides<>());
      add_rope_factors("rope_freqs.weight", factors);
    }
    if (method == RopeType::longrope) {
      if (rope.long_factor.value().size() != scaled.frequencies.size()) throw BadValue("a long_factor of this length");
      add_rope_factors("rope_factors_long.weight", rope.long_factor.value());
      add_rope_factors("rope_factors_short.weight", rope.short_factor.value());
    }
  }

  /// That of Gemma 3's sliding blocks, of which the first block is one.
  void add_local_rope(const nlohmann::json& config) {
    double theta = 10000;
    for (const nlohmann::json& written :
         {member(config, "rope_local_base_freq"),
          member(member(member(config, "rope_parameters"), "sliding_attention"), "rope_theta")}) {
      if (written.is_number()) theta = written.get<double>();
    }
    const RopeSpec& used = decoder_.attention.at(0).rope;
    const RopeSpec plain = RopeSettings().spec(decoder_.head_width, theta, config_.positions());
    if (used.frequencies != plain.frequencies || used.attention_factor != 1) {
      throw BadValue("scaled rope_parameters for sliding_attention");
    }
    writer_.add_float(key("rope.freq_base_swa"), theta);
  }

  /// A text that fits in the window does not notice that llama.cpp lacks it.
  void add_lengths() {
    std::optional<std::int64_t> window;
    for (const AttentionSpec& block : decoder_.attention) {
      if (block.window) window = block.window;
    }
    std::int64_t length = config_.positions();
    if (family_.window_period > 0) {
      writer_.add_count(key("attention.sliding_window"), window.value());
    } else if (window && *window < length) {
      length = *window;
      log::warning("llama.cpp has no sliding_window for ", family_.model_type, ", so the file's context length is ",
                   with_commas(length), " tokens, the window's");
    }
    writer_.add_count(key("context_length"), length);
  }

  GgufWriter& writer_;
  const TransformerConfig& config_;
  const GgufFamily& family_;
  Architecture model_;
  const DecoderSpec& decoder_;
};

}  // namespace

void add_gguf_hyperparameters(GgufWriter& writer, const TransformerConfig& config, const std::string& text) {
  GgufHyperparameters(writer, config).add(text);
}

bool has_interleaved_rope(const TransformerConfig& config) { return gguf_family(config).has_interleaved_rope; }

}  // namespace trainctl
