#pragma once

#include "text/tokenizer/tokenizer_config.h"

namespace trainctl {

/// Classes of one family build the same stages from the same keys. A plain one builds none.
enum class TokenizerFamily : std::uint8_t { plain, bert, mpnet, gpt2, roberta, llama, gemma, qwen2, t5, xlm_roberta };

/// The class of `transformers` that `AutoTokenizer` takes for these files.
std::string tokenizer_class_of(const TokenizerSource& source);

/// Throws `BadValue` for a class that is not implemented.
TokenizerFamily family_of(const std::string& python_class, TokenizerSource::Origin origin);

/// The special tokens that a class has unless its config names others.
nlohmann::json usual_roles(TokenizerFamily family);

}  // namespace trainctl
