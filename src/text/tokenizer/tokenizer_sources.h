#pragma once

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

// Every tokenizer is a tokenizer.json, so that a checkpoint carries it and Python opens it.

/// Each byte's id is its value.
TokenizerPtr byte_tokenizer();

/// A character's id is its position in `characters`.
TokenizerPtr character_tokenizer(const std::vector<std::string>& characters);

/// BERT's, over a vocabulary in the order of its ids.
TokenizerPtr word_piece_tokenizer(const std::vector<std::string>& vocabulary, const std::string& place);

/// From a folder or a Hub id, as `AutoTokenizer` would build it; or from a tokenizer.json file, as that stands.
TokenizerPtr load_tokenizer(const std::string& name);

/// The one among a checkpoint's assets; null if it has none.
TokenizerPtr stored_tokenizer(const Assets& assets, bool is_of_format_1);

/// Whether their tokenizer.json says the same, but for the post-processor's settings for offsets.
bool have_same_stages(const Tokenizer& first, const Tokenizer& second);

/// Whether some id stands for another token in the tokenizer `name`. False if that cannot be loaded.
bool has_other_ids(const Tokenizer& tokenizer, const std::string& name);

}  // namespace trainctl
