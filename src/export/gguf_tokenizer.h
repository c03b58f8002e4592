#pragma once

#include "export/gguf_writer.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// Adds the vocabulary, padded to the model's `vocabulary_size`, with its special tokens and chat templates. `assets`
/// are the model's. Throws BadValue, with the stage's name, for a tokenizer that llama.cpp has no equal of.
void add_gguf_tokenizer(GgufWriter& writer, const Tokenizer& tokenizer, std::int64_t vocabulary_size,
                        const Assets& assets);

}  // namespace trainctl
