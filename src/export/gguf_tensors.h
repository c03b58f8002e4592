#pragma once

#include "export/gguf_writer.h"
#include "io/tensors/safetensors.h"
#include "models/text/transformer_config.h"

namespace trainctl {

/// Adds a decoder's weights under llama.cpp's names and in its layout. Matrices get the type `type`, and the rest f32.
/// `weights` have the names of `transformers`, and must outlive the writer. Throws BadValue for one that has no place.
void add_gguf_tensors(GgufWriter& writer, const TransformerConfig& config, const StoredTensors& weights, GgmlType type);

}  // namespace trainctl
