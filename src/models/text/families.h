#pragma once

#include "config/fields.h"

namespace trainctl {

/// The TransformerConfig of each family of text models, under its `model_type`.
const Registry& text_families();

/// Why a model that has both an encoder and a decoder is refused. It follows the model's type.
inline constexpr const char* encoder_decoder_refusal =
    "is an encoder-decoder, and those are not built in; for labels, entities or embeddings name an encoder such as "
    "answerdotai/ModernBERT-base, and to write text a decoder such as HuggingFaceTB/SmolLM2-135M-Instruct";

namespace families {

Kind bert();
Kind gpt2();
Kind llama();
Kind distilbert();
Kind roberta();
Kind xlm_roberta();
Kind camembert();
Kind mpnet();
Kind modernbert();
Kind mistral();
Kind qwen2();
Kind qwen3();
Kind gemma2();
Kind gemma3_text();
Kind phi3();
Kind smollm3();

}  // namespace families

/// The model keys that stand for a family with a head.
namespace model_keys {

Kind bert();
Kind bert_classification();
Kind gpt2();
Kind llama();

}  // namespace model_keys

}  // namespace trainctl
