#pragma once

#include "base/files.h"
#include "data/tagged/tagged_corpus.h"

namespace trainctl {

class RowSource;

/// A record has `tokens` and `tags`, or `text` and `spans`.
struct TaggedFields {
  std::optional<std::string> tokens;
  std::optional<std::string> tags;
  std::optional<std::string> text;
  std::optional<std::string> spans;

  bool has_words() const { return tokens && tags; }
  bool is_complete() const { return has_words() || (text && spans); }
};

/// With lists and objects as single cells, and with the spaces around a text.
std::unique_ptr<RowSource> open_tagged_rows(const fs::path& file, const std::optional<std::string>& encoding);

/// Adds to `named` what the first rows hold under the usual names. It rewinds.
TaggedFields usual_tagged_fields(RowSource& rows, TaggedFields named);

/// With `takes_names`, the names that the file gives to its tags' numbers replace those that `corpus` has.
void read_tagged_records(RowSource& rows, const TaggedFields& fields, bool takes_names, TaggedCorpus& corpus);

/// Delimited text is read with LF for each CRLF, so offsets after one in a cell would be off. Throws if there is one.
void refuse_returns_in_cells(const fs::path& file);

/// A cell's list, or its words if it is plain text.
std::vector<std::string> items_in(const RowSource& rows, std::size_t column);

}  // namespace trainctl
