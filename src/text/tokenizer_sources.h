#pragma once

#include "text/tokenizer.h"

namespace trainctl {

// Every tokenizer is a tokenizer.json, so that a checkpoint carries it and Python opens it.

/// Each byte's id is its value.
TokenizerPtr byte_tokenizer();

/// A letter's id is its position in `letters`.
TokenizerPtr letter_tokenizer(const std::vector<std::string>& letters);

/// BERT's, over a vocabulary in the order of its ids.
TokenizerPtr word_piece_tokenizer(const std::vector<std::string>& vocabulary, bool lowers_case,
                                  const std::string& place);

/// From a tokenizer.json file, a folder or a Hub id.
TokenizerPtr load_tokenizer(const std::string& name);

/// The one among a checkpoint's assets; null if it has none.
TokenizerPtr stored_tokenizer(const Assets& assets);

}  // namespace trainctl
