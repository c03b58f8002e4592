#pragma once

#include <functional>

#include "core/data_identity.h"
#include "text/corpus/token_file.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// A key for each document. The parts of a pair are its prompt and its completion, and those of another its two ends.
DataIdentity identify_records(const TokenFile& tokens);

/// A key for each passage of running text. A passage is a line, or on average `lines` of them. Its end is chosen by
/// the text alone, so that an edit changes only the passage that it is in. `tokenizer` may be null.
DataIdentity identify_passages(const TokenFile& tokens, const Tokenizer* tokenizer, std::int64_t lines);

/// The `lines` that keep the keys of so many tokens to a few megabytes.
std::int64_t lines_a_passage(std::int64_t tokens);

/// The key of a text, whose parts are its two ends, each of up to `end_size` bytes.
SampleKey key_by_ends(std::string_view bytes, std::size_t end_size);

/// Marks the keys as common that occur more than once and that `may_be_common` accepts.
void mark_repeats_common(DataIdentity& identity, const std::function<bool(std::size_t)>& may_be_common);

}  // namespace trainctl
