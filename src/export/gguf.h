#pragma once

#include "export/export_weights.h"

namespace trainctl {

/// Writes a language model as one GGUF file for llama.cpp, with its adapters merged in, its tokenizer and its chat
/// template. `quantises` asks for q8_0, in place of `options.dtype`.
void export_gguf(const std::string& checkpoint, const fs::path& file, const ExportOptions& options, bool quantises);

}  // namespace trainctl
