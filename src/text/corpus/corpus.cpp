#include "text/corpus/corpus.h"

#include <algorithm>
#include <utility>

#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"
#include "text/corpus/pair_labels.h"

namespace trainctl {
namespace {

bool is_word_gap(std::string_view text, std::size_t at) {
  const auto is_letter = [](char byte) { return std::isalpha(static_cast<unsigned char>(byte)) != 0; };
  return text[at] == ' ' && is_letter(text[at - 1]) && is_letter(text[at + 1]);
}

bool is_line_start(std::string_view text, std::size_t at) { return text[at - 1] == '\n'; }

bool is_character_start(std::string_view text, std::size_t at) {
  return (static_cast<unsigned char>(text[at]) & 0xc0U) != 0x80;
}

/// The last position of a kind at which `allows_cut` has no objection to the text around it. 0 if none is found.
std::size_t last_cut(std::string_view text, bool (*is_candidate)(std::string_view, std::size_t),
                     const CutCheck& allows_cut) {
  constexpr std::size_t context = 1024;
  const auto character_at = [&](std::size_t at) {
    while (at > 0 && !is_character_start(text, at)) --at;
    return at;
  };
  int tries = 32;
  for (std::size_t at = text.size() - context - 1; at > context && tries > 0; --at) {
    if (!is_candidate(text, at)) continue;
    const std::size_t begin = character_at(at - context);
    const std::size_t end = character_at(at + context);
    if (!allows_cut || allows_cut(text.substr(begin, at - begin), text.substr(at, end - at))) return at;
    --tries;
  }
  return 0;
}

void refuse_binary(std::string_view start, const fs::path& file) {
  if (start.substr(0, 4096).find('\0') == std::string_view::npos && !start.starts_with("%PDF")) return;
  throw Error(ExitCode::bad_data, file,
              ": is not text; save it as plain text, or for a file of token ids set format: tokens");
}

void read_plain(const fs::path& file, const Corpus& corpus, const std::function<void(Passage, const fs::path&)>& sink,
                const CutCheck& allows_cut) {
  constexpr std::size_t usual_passage = 1U << 18U;
  constexpr std::size_t longest_passage = 1U << 21U;
  constexpr std::size_t hopeless_passage = 1U << 24U;  // Memory is worth more than the one token at this cut.
  TextStream stream(file, corpus.encoding);
  std::string text = stream.next_chunk();
  refuse_binary(text, file);
  bool is_start = true;
  for (std::string more = stream.next_chunk(); !more.empty(); more = stream.next_chunk()) {
    std::size_t cut = text.size() < usual_passage ? 0 : last_cut(text, is_word_gap, allows_cut);
    // For scripts without such gaps.
    if (cut == 0 && text.size() > longest_passage) cut = last_cut(text, is_line_start, allows_cut);
    if (cut == 0 && text.size() > longest_passage) cut = last_cut(text, is_character_start, allows_cut);
    if (cut == 0 && text.size() > hopeless_passage) cut = text.size();
    if (cut > 0) {
      sink({.text = text.substr(0, cut), .starts_document = is_start, .ends_document = false}, file);
      is_start = false;
      text.erase(0, cut);
    }
    text += more;
  }
  if (!text.empty()) sink({.text = std::move(text), .starts_document = is_start}, file);
}

/// It rewinds.
bool has_any_text(RowSource& rows, std::size_t column) {
  bool is_found = false;
  while (!is_found && rows.next()) is_found = !rows.cells()[column].str().empty();
  rows.rewind();
  return is_found;
}

void read_records(const fs::path& file, const Corpus& corpus, const std::function<void(Passage, const fs::path&)>& sink,
                  std::vector<std::string>& warnings) {
  TableFormat format{
      .encoding = corpus.encoding, .is_for_format_1 = corpus.is_of_format_1, .expected_names = {*corpus.field}};
  if (corpus.prompt_field) format.expected_names.push_back(*corpus.prompt_field);
  const std::unique_ptr<RowSource> rows = open_rows(file, format);
  rows->keep_spaces();
  const std::size_t text = column_named(*rows, *corpus.field, corpus.prompt_field ? "completion_field" : "field");
  const std::size_t prompt = corpus.prompt_field ? column_named(*rows, *corpus.prompt_field, "prompt_field") : text;
  const bool needs_prompt = corpus.prompt_field && !corpus.is_of_format_1 && has_any_text(*rows, prompt);
  PairLabels labels(*rows, corpus.prompt_field ? corpus.skips_false_labels : false, {prompt, text});
  RowCounts short_rows;
  RowCounts without_text;
  RowCounts without_prompt;
  while (rows->next()) {
    Passage passage{corpus.prompt_field ? rows->text_at(prompt) : "", rows->text_at(text)};
    if (rows->cells_written() < rows->columns().size()) short_rows.add(*rows);
    if (passage.text.empty()) {
      without_text.add(*rows);
      continue;
    }
    if (corpus.prompt_field && passage.prompt.empty()) {
      without_prompt.add(*rows);
      if (needs_prompt) continue;
    }
    if (!labels.skips(*rows)) sink(std::move(passage), file);
  }
  labels.report(warnings);
  if (short_rows.count > 0) {
    warnings.push_back(cat(short_rows.first_place, ": the last columns are missing in ",
                           counted(short_rows.count, "row"), ", starting here"));
  }
  const auto report_left_out = [&](const RowCounts& tally, const std::string& field) {
    warnings.push_back(cat(tally.first_place, ": leaving out ", counted(tally.count, "record"), " with no ", field,
                           ", starting here"));
  };
  if (without_text.count > 0) report_left_out(without_text, *corpus.field);
  if (without_prompt.count == 0) return;
  if (needs_prompt) {
    report_left_out(without_prompt, *corpus.prompt_field);
  } else {
    warnings.push_back(cat(without_prompt.first_place, ": there is no text in ", *corpus.prompt_field, " in ",
                           counted(without_prompt.count, "record"), ", starting here"));
  }
}

}  // namespace

std::vector<std::string> read_corpus(const Corpus& corpus,
                                     const std::function<void(Passage, const fs::path& file)>& sink,
                                     const CutCheck& allows_cut) {
  std::vector<std::string> warnings;
  for (const fs::path& file : corpus.files) {
    if (corpus.field) {
      read_records(file, corpus, sink, warnings);
    } else {
      read_plain(file, corpus, sink, allows_cut);
    }
  }
  return warnings;
}

std::vector<fs::path> list_text_files(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  if (!fs::is_directory(path, error)) {
    throw Error(ExitCode::bad_data, path,
                path_exists(path) ? ": is a pipe, and text is read more than once; name a file"
                                  : ": no such file or folder; check the path");
  }
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini") {
      entry.disable_recursion_pending();
    } else if (std::error_code broken; entry->is_regular_file(broken)) {
      files.push_back(entry->path());
    }
  }
  if (error) throw Error(ExitCode::bad_data, path, ": cannot be listed: ", error.message(), "; check its permissions");
  if (files.empty()) throw Error(ExitCode::bad_data, path, ": holds no files; check the path");
  std::ranges::sort(files);
  return files;
}

std::string content_extension(const fs::path& file) {
  const fs::path name = lower(file.filename().native());
  return (name.extension() == ".gz" ? name.stem() : name).extension();
}

bool is_named_like_records(const fs::path& file) {
  constexpr std::array<std::string_view, 7> extensions = {".jsonl", ".ndjson", ".json", ".parquet",
                                                          ".csv",   ".tsv",    ".xlsx"};
  return std::ranges::count(extensions, content_extension(file)) > 0;
}

}  // namespace trainctl
