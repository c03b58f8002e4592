#pragma once

#include "export/gguf_writer.h"
#include "models/text/transformer_config.h"

namespace trainctl {

/// Adds the name and the hyperparameters of llama.cpp's architecture for this config. `text` is its config.json.
/// Throws BadValue, with the key's name, for a model that llama.cpp would compute differently.
void add_gguf_hyperparameters(GgufWriter& writer, const TransformerConfig& config, const std::string& text);

/// Whether llama.cpp's RoPE for this family pairs neighbouring channels, where `transformers` pairs a head's halves.
bool has_interleaved_rope(const TransformerConfig& config);

}  // namespace trainctl
