#pragma once

#include "data/tagged/tagged_corpus.h"

namespace trainctl {

/// Whether it lists [start, end, type], or objects with those, as spaCy, doccano and Label Studio write them.
bool holds_spans(const std::string& cell);

/// Gives the document the entities of a cell's list, whose offsets count characters as Python does.
void read_spans(const std::string& cell, TaggedDocument& document, TaggedCorpus& corpus);

}  // namespace trainctl
