#pragma once

#include <functional>
#include <optional>

#include "base/files.h"

namespace trainctl {

/// Files of text. Without `field`, each is one document. With it, each is a table with a document in each row.
struct Corpus {
  std::vector<fs::path> files;
  std::optional<std::string> field;
  std::optional<std::string> prompt_field;
  std::optional<std::string> encoding;
  /// For pairs whose `label` is false. Without an answer, a file that has some is refused.
  std::optional<bool> skips_false_labels;
  /// A run that began in that format learns pairs that lack their prompt, and reads Parquet's rarer types as printed.
  bool is_of_format_1 = false;
};

/// A document, or a part of a long one that can be tokenised on its own.
struct Passage {
  std::string prompt;
  std::string text;
  bool starts_document = true;
  bool ends_document = true;
};

/// Whether the text before a cut and the text after it give the same tokens apart as together.
using CutCheck = std::function<bool(std::string_view before, std::string_view after)>;

/// Goes through the corpus with little memory. It returns warnings, and throws BadKey for a field that a file lacks.
std::vector<std::string> read_corpus(const Corpus& corpus,
                                     const std::function<void(Passage, const fs::path& file)>& sink,
                                     const CutCheck& allows_cut = {});

/// The file, or the visible files in a folder and below it in the order of their paths.
std::vector<fs::path> list_text_files(const fs::path& path);

/// The file's last extension but for `.gz`, in lower case.
std::string content_extension(const fs::path& file);

/// Whether the name says that the file holds records: JSON, JSON Lines, Parquet, CSV, TSV or a workbook.
bool is_named_like_records(const fs::path& file);

}  // namespace trainctl
