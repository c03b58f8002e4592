#pragma once

#include "base/assets.h"
#include "core/sentence_encoding.h"

namespace trainctl {

// The files that sentence-transformers keeps beside a model of `transformers`.

class Repository;

/// Whether they make a text into one vector.
bool is_sentence_model(Repository& repository);

/// What they say, with the recipe's changes. A model without them has `usual_pooling`, and vectors of length 1. Throws
/// for a module or a setting that is not built.
SentenceModel read_sentence_model(Repository* repository, Pooling usual_pooling, const SentenceKeys& keys);

struct SentenceExport {
  SentenceEncoding encoding;
  std::int64_t width = 0;  ///< Of a token's vector.
  std::int64_t max_length = 0;
  bool lacks_pooler = false;
};

/// In the layout that both old and new releases open.
Assets sentence_files(const SentenceExport& model);

}  // namespace trainctl
