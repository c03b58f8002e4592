#pragma once

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// The tokens that end a text: those of the model's configs, and the tokenizer's own.
TokenIds end_tokens(const Assets& assets, const Tokenizer& tokenizer);

/// Adds the token that ends the template's turns to generation_config.json, so that any program stops there.
void list_end_of_turn(Assets& assets, const TokenizerPtr& tokenizer);

}  // namespace trainctl
