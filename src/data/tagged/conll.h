#pragma once

#include "base/files.h"
#include "data/tagged/tagged_corpus.h"

namespace trainctl {

/// Columns count from 1. What is left out is worked out from the file.
struct ConllFormat {
  std::optional<std::int64_t> token_column;
  std::optional<std::int64_t> tag_column;
  std::optional<std::string> encoding;
  bool has_tags = true;  ///< False for predictions.
};

/// A word on each line, with its tags in further columns, and a blank line after each sentence.
void read_conll(const fs::path& file, const ConllFormat& format, TaggedCorpus& corpus);

/// Whether its name says so, or its first lines have a column of tags such as O and B-PER.
bool looks_like_conll(const fs::path& file, const std::optional<std::string>& encoding);

}  // namespace trainctl
