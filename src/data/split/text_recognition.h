#pragma once

#include "data/split/recognition.h"
#include "data/text/text_rows.h"

namespace trainctl {

/// What a history knows of running text. `passages` are the text's, at `lines` lines each.
Recognition recognise_passages(const TextWindows& text, const DataIdentity& passages, std::int64_t lines,
                               const Provenance& ancestor);

}  // namespace trainctl
