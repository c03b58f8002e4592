#pragma once

#include "config/fields.h"

namespace trainctl {

/// The TransformerConfig of each family of text models, under its `model_type`.
const Registry& text_families();

namespace families {

Kind bert();
Kind gpt2();
Kind llama();
Kind distilbert();
Kind roberta();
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
