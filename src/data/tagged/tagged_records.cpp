#include "data/tagged/tagged_records.h"

#include "base/error.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/signals.h"
#include "data/tagged/spans.h"
#include "io/files/gzip.h"
#include "io/files/python_literal.h"
#include "io/tabular/row_source.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

/// The first that has a fitting cell within its first rows.
std::optional<std::string> field_holding(RowSource& rows, std::initializer_list<const char*> names,
                                         bool (*is_fitting)(const std::string& cell)) {
  constexpr int rows_looked_at = 1000;
  for (const char* name : names) {
    const std::optional<std::size_t> column = rows.find_column(name);
    bool fits = false;
    for (int row = 0; column && !fits && row < rows_looked_at && rows.next(); ++row) {
      fits = is_fitting(rows.cells()[*column].str());
    }
    if (column) rows.rewind();
    if (fits) return rows.columns()[column.value()];
  }
  return std::nullopt;
}

bool is_plain_item(const OrderedJson& item) { return item.is_string() || item.is_number(); }

bool holds_words(const std::string& cell) {
  const std::optional<OrderedJson> list = parse_literal(cell);
  return list && list->is_array() && std::ranges::any_of(*list, is_plain_item);
}

void add_words(const RowSource& rows, std::size_t tokens_column, std::size_t tags_column, TaggedCorpus& corpus) {
  TaggedDocument document{.place = rows.place()};
  const std::vector<std::string> words = items_in(rows, tokens_column);
  const std::vector<std::string> tags = items_in(rows, tags_column);
  if (words.size() != tags.size()) {
    throw Error(ExitCode::bad_data, document.place, ": has ", counted(std::ssize(words), "token"), " but ",
                counted(std::ssize(tags), "tag"), "; give each token one tag");
  }
  for (std::size_t i = 0; i < words.size(); ++i) {
    document.add_word(words[i], corpus.tag_for(std::string(trim(tags[i])), document.place));
  }
  if (!document.words.empty()) corpus.documents.push_back(std::move(document));
}

}  // namespace

std::unique_ptr<RowSource> open_tagged_rows(const fs::path& file, const std::optional<std::string>& encoding) {
  std::unique_ptr<RowSource> rows = open_rows(file, {.encoding = encoding, .keeps_nested = true});
  rows->keep_spaces();
  return rows;
}

TaggedFields usual_tagged_fields(RowSource& rows, TaggedFields named) {
  if (!named.text && !named.spans) {
    TaggedFields words = named;
    if (!words.tokens) words.tokens = field_holding(rows, {"tokens", "words", "sentence", "text"}, holds_words);
    if (!words.tokens) words.tokens = first_column_among(rows, {"tokens", "words"});
    if (!words.tags) words.tags = first_column_among(rows, {"ner_tags", "tags", "labels", "ner", "pos_tags", "upos"});
    if (words.has_words() || named.tokens || named.tags) return words;
  }
  if (!named.text) named.text = first_column_among(rows, {"text", "sentence", "content", "data"});
  if (!named.spans) {
    named.spans = field_holding(rows, {"entities", "spans", "ents", "label", "labels", "annotations"}, holds_spans);
  }
  return named;
}

void refuse_returns_in_cells(const fs::path& file) {
  if (content_extension(file).find("json") != std::string::npos || is_typed_table(file)) return;
  GzipSource source(file);
  bool is_quoted = false;
  std::int64_t line = 1;
  for (std::string block; !(block = source.take(1U << 20U)).empty();) {
    for (const char byte : block) {
      is_quoted = is_quoted != (byte == '"');
      line += byte == '\n' ? 1 : 0;
      if (!is_quoted || byte != '\r') continue;
      throw Error(ExitCode::bad_data, file, ':', line,
                  ": a text has a line break of two characters, CRLF, so offsets after it are in doubt; save the "
                  "table as JSON Lines or Parquet");
    }
  }
}

std::vector<std::string> items_in(const RowSource& rows, std::size_t column) {
  const std::string text = rows.text_at(column);
  const std::optional<OrderedJson> list = parse_literal(text);
  std::vector<std::string> items;
  if (!list && !text.starts_with("['")) {
    items = split(trim(text), " ");
    std::erase(items, "");
    return items;
  }
  if (!list || !list->is_array() || !std::ranges::all_of(*list, is_plain_item)) {
    throw Error(ExitCode::bad_data, rows.place(), ": ", rows.columns()[column],
                R"( is not a list of texts or numbers; write it like ["a", "b"], with an item for each token)");
  }
  for (const OrderedJson& item : *list) {
    items.push_back(item.is_string() ? item.get<std::string>() : json_number(item.get<double>()));
  }
  return items;
}

void read_tagged_records(RowSource& rows, const TaggedFields& fields, bool takes_names, TaggedCorpus& corpus) {
  // Prodigy keeps the records that were turned down.
  const std::optional<std::size_t> answer = rows.find_column("answer");
  RowCounts rejected;
  const auto next_accepted = [&] {
    for (; rows.next(); rejected.add(rows)) {
      throw_if_stop_requested();
      if (!answer || !is_among(rows.cells()[*answer].text, {"reject", "ignore"})) return true;
    }
    if (rejected.count > 0) {
      log::info(rejected.first_place, ": leaving out ", counted(rejected.count, "record"),
                " whose answer is reject or ignore, starting here");
    }
    return false;
  };
  if (fields.has_words()) {
    const std::size_t tokens = column_named(rows, fields.tokens.value(), "tokens_field");
    const std::size_t tags = column_named(rows, fields.tags.value(), "tags_field");
    if (takes_names && !rows.names_of_items(tags).empty()) corpus.number_names = rows.names_of_items(tags);
    while (next_accepted()) add_words(rows, tokens, tags, corpus);
    return;
  }
  const std::size_t text = column_named(rows, fields.text.value(), "text_field");
  const std::size_t spans = column_named(rows, fields.spans.value(), "spans_field");
  corpus.has_words = false;
  corpus.text_field = rows.columns()[text];
  for (bool has_lines = false; next_accepted();) {
    TaggedDocument document{.text = rows.text_at(text), .place = rows.place()};
    if (document.text.find('\n') != std::string::npos && !std::exchange(has_lines, true)) {
      refuse_returns_in_cells(rows.path());
    }
    read_spans(rows.text_at(spans), document, corpus);
    if (!trim(document.text).empty()) corpus.documents.push_back(std::move(document));
  }
}

}  // namespace trainctl
