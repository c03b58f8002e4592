#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "nn/layers/activation.h"

namespace trainctl {

// A family of text models is described by these, as data. Names are those of its modules in `transformers`.

/// Rotary position embedding.
struct RopeSpec {
  /// The angle that each pair of a head's channels advances by from one position to the next. Empty for no RoPE.
  std::vector<float> frequencies;
  double attention_factor = 1;  ///< Multiplies the rotated channels.
};

/// What may differ between a model's blocks.
struct AttentionSpec {
  RopeSpec rope;
  std::optional<std::int64_t> window;  ///< A query sees the tokens that are less than this far from it.
};

/// BERT's stack: bidirectional attention, with a layer norm after each residual sum or before each branch.
struct EncoderSpec {
  /// A layer that the family lacks has no name.
  struct Names {
    std::string embedding_norm = "LayerNorm";  ///< Beside the embedding.
    std::string relative_bias;                 ///< A learnt score for each head and distance, which all blocks share.
    std::string blocks;                        ///< Before a block's number.
    std::string final_norm;
    // Inside a block.
    std::vector<std::string> query_key_value;  ///< Three layers, or one that gives all three.
    std::string attention_output;
    std::string attention_norm;
    std::string mlp_input;
    std::string mlp_output;
    std::string mlp_norm;
  };

  Names names;
  std::int64_t depth = 0;
  std::int64_t heads = 0;
  std::int64_t mlp_width = 0;
  std::int64_t positions = 0;            ///< 0 if they are not learnt.
  std::int64_t first_position = 0;       ///< The row of the position embedding that a text starts at.
  std::int64_t token_types = 0;          ///< 0 for no such embedding.
  std::vector<AttentionSpec> attention;  ///< For each block. Empty if none has RoPE or a window.
  Activation activation = Activation::gelu;
  bool is_gated = false;     ///< The MLP's first layer is twice as wide, and its first half gates the second.
  bool is_pre_norm = false;  ///< The embeddings' norm then serves the first block's attention too.
  double norm_eps = 1e-12;
  bool has_norm_bias = true;
  bool has_attention_bias = true;
  bool has_mlp_bias = true;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double attention_output_dropout = 0;
  double activation_dropout = 0;
  double mlp_output_dropout = 0;
};

/// The last scales by 1 + weight, as Gemma's does.
enum class NormKind : std::uint8_t { layer, rms, zero_centred_rms };

/// GPT's stack: causal attention, with a norm before each branch.
struct DecoderSpec {
  struct Names {
    std::string positions;  ///< Empty if they are not learnt.
    std::string dropout;    ///< On the embeddings. Empty for none.
    std::string blocks;
    std::string final_norm;
    // Inside a block. A layer that the family lacks has no name.
    std::string attention_norm;
    std::vector<std::string> query_key_value;  ///< Three layers, or one that gives all three.
    std::string query_norm;                    ///< Over each head, before RoPE.
    std::string key_norm;
    std::string attention_output;
    std::string attention_output_norm;
    std::string mlp_norm;
    std::string mlp_gate;
    std::string mlp_input;  ///< Empty if it is the second half of the gate's layer.
    std::string mlp_output;
    std::string mlp_output_norm;
  };

  Names names;
  std::int64_t depth = 0;
  std::int64_t heads = 0;
  std::optional<std::int64_t> key_heads;
  std::int64_t head_width = 0;
  std::int64_t mlp_width = 0;
  std::int64_t positions = 0;
  std::vector<AttentionSpec> attention;  ///< For each block. Empty if none has RoPE or a window.
  Activation activation = Activation::gelu;
  NormKind norm = NormKind::layer;
  double norm_eps = 1e-5;
  bool has_qkv_bias = true;
  bool has_attention_output_bias = true;
  bool has_mlp_bias = true;
  bool has_transposed_weights = false;  ///< As GPT-2's Conv1D.
  std::optional<double> embedding_scale;
  std::optional<double> attention_scale;
  std::optional<double> attention_soft_cap;
  bool scales_attention_by_depth = false;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double residual_dropout = 0;
};

/// What a head may do before its last layer: a dense layer, an activation, and perhaps a layer norm.
struct HeadTransform {
  std::string dense;  ///< Empty for no transform.
  Activation activation = Activation::gelu;
  std::string norm;  ///< Empty for none.
  double norm_eps = 1e-12;
  bool has_dense_bias = true;
  bool has_norm_bias = true;
};

/// Scores over the vocabulary. An encoder's has a transform first, and a bias.
struct LanguageHeadSpec {
  HeadTransform transform;
  std::string output;
  std::string bias;
  bool is_tied = true;
  std::optional<double> soft_cap;
};

/// Outputs for a whole text, from an encoder's first token or a decoder's last.
struct ClassifierSpec {
  bool pools_by_mean = false;  ///< It takes the mean of all tokens instead.
  double input_dropout = 0;
  HeadTransform transform;
  double dropout = 0;  ///< After the transform, if there is one.
  std::string output;
  bool has_bias = true;
};

/// Outputs for each token. Its last layer always has a bias.
struct TokenClassifierSpec {
  HeadTransform transform;
  double dropout = 0;
  std::string output;
};

struct Architecture {
  std::string python_prefix;  ///< What its classes' names start with.
  std::string language_model_class;
  std::string base_prefix;  ///< What the backbone's names start with.
  std::string embedding;
  std::int64_t width = 0;
  std::optional<std::int64_t> padding_id;  ///< A token whose embedding gets no gradient as an input.
  std::variant<EncoderSpec, DecoderSpec> backbone;
  LanguageHeadSpec language_head;
  ClassifierSpec classifier;
  TokenClassifierSpec token_classifier;

  bool is_causal() const { return std::holds_alternative<DecoderSpec>(backbone); }
};

/// The name of a layer without weights, in the module that holds `neighbour`.
inline std::string sibling_of(const std::string& neighbour, const std::string& name) {
  return neighbour.substr(0, neighbour.rfind('.') + 1) + name;
}

}  // namespace trainctl
