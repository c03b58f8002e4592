#include "data/loading/raw_text_feed.h"

#include "base/log.h"
#include "data/embedding/text_batches.h"
#include "data/tagged/conll.h"
#include "data/tagged/tagged_records.h"
#include "data/tagged/tagged_windows.h"
#include "io/files/text_stream.h"

namespace trainctl {
namespace {

/// Gives the next text, and its id if it has one. False after the last.
using NextText = std::function<bool(std::string& text, std::string& id)>;

struct RawTexts {
  NextText next;
  std::string column;
  std::string id_column;
};

RawTexts texts_of_lines(const fs::path& input, const FeedSettings& settings) {
  const auto stream = std::make_shared<TextStream>(input, settings.encoding);
  return {[stream](std::string& text, std::string& /*id*/) {
    if (stream->window().empty() && !stream->extend()) return false;
    text = stream->window().substr(0, stream->window().find('\n'));
    stream->consume(text.size() + 1);
    return true;
  }};
}

RawTexts texts_of_conll(const fs::path& input, const FeedSettings& settings) {
  const auto corpus = std::make_shared<TaggedCorpus>();
  read_conll(input, {.encoding = settings.encoding, .has_tags = false}, *corpus);
  return {[corpus, done = std::size_t{0}](std::string& text, std::string& /*id*/) mutable {
    if (done == corpus->documents.size()) return false;
    text = std::move(corpus->documents[done++].text);
    return true;
  }};
}

std::size_t column_of_texts(const RowSource& rows, const DataInfo& info, const FeedSettings& settings) {
  if (settings.text_columns.size() > 1) throw BadKey("text", "the model reads one text at a time; name one column");
  if (!settings.text_columns.empty()) return column_named(rows, settings.text_columns[0], "text");
  std::vector<std::string> known = info.text.columns;
  std::erase_if(known, [&](const std::string& name) { return !rows.find_column(name); });
  if (known.size() > 1) throw BadKey("text", "missing; name one of ", few_of(known));
  if (known.empty() && rows.columns().size() == 1) return 0;
  const std::optional<std::string> usual = first_column_among(rows, {"text", "tokens", "words"});
  if (known.empty() && !usual) {
    throw BadKey("text", "missing; name the column of ", rows.path(),
                 " that has the text: ", few_of(rows.columns(), 30));
  }
  return column_named(rows, known.empty() ? *usual : known[0], "text");
}

RawTexts texts_of_table(const fs::path& input, TableFormat format, const DataInfo& info, const FeedSettings& settings) {
  const bool is_for_tags = info.target.kind == TargetKind::tags;
  format.keeps_nested = is_for_tags;
  format.expected_names = settings.text_columns.empty() ? info.text.columns : settings.text_columns;
  format.known_layouts.push_back({format.expected_names[0]});
  const std::shared_ptr<RowSource> rows = open_rows(input, format);
  if (is_for_tags) rows->keep_spaces();  // Offsets count them.
  const std::size_t column = column_of_texts(*rows, info, settings);
  const std::optional<std::size_t> id =
      settings.id ? column_named(*rows, *settings.id, "id") : rows->find_column(info.id.empty() ? "id" : info.id);
  skip_answered_rows(*rows, settings);
  const bool holds_words = is_among(lower(rows->columns()[column]), {"tokens", "words"});
  const auto next = [rows, column, id, holds_words, checks_lines = is_for_tags](std::string& text,
                                                                                std::string& own_id) mutable {
    if (!rows->next()) return false;
    const bool is_list = holds_words || rows->cells()[column].type == TableCell::Type::nested;
    text = is_list ? join(items_in(*rows, column), " ") : rows->text_at(column);
    if (text.find('\n') != std::string::npos && std::exchange(checks_lines, false)) {
      refuse_returns_in_cells(rows->path());
    }
    if (id) own_id = trim(rows->cells()[*id].str());
    return true;
  };
  return {next, rows->columns()[column], id ? rows->columns()[*id] : ""};
}

/// A model that has learnt queries and documents under different prompts must be told which these are.
std::string prompt_for(const DataInfo& info, const std::string& column, const std::optional<std::string>& name) {
  const SentenceEncoding& sentences = info.text.sentences.value();
  std::vector<std::string> names = {"none"};
  for (const auto& [known, prompt] : sentences.prompts) names.push_back(known);
  if (name && std::ranges::count(names, *name) == 0 && !is_among(*name, {"query", "document"})) {
    throw BadKey("prompt", "the model has no prompt named ", *name, "; ", suggestion(*name, names));
  }
  if (name) return sentences.prompt(*name);

  std::string usual = sentences.prompt(sentences.default_prompt_name);
  if (sentences.prompt("query") == usual && sentences.prompt("document") == usual) return usual;
  const std::vector<std::string>& trained = info.text.columns;
  if (info.samples == 0 || layout_of(info.target) != MatchLayout::pairs) {
    log::info("for search, add --prompt query or --prompt document");
    return usual;
  }
  if (std::ranges::count(trained, column) == 0) {
    throw BadKey("prompt", "missing, and the model is trained with prompts; write query, document or none");
  }
  const std::string side = column == trained[0] ? "query" : "document";
  log::info("the column ", column, " takes the ", side, " prompt, as in training");
  return sentences.prompt(side);
}

class RawTextFeed final : public Feed {
 public:
  RawTextFeed(RawTexts texts, const fs::path& input, const DataInfo& info, const FeedSettings& settings)
      : texts_(std::move(texts)), info_(info), batching_{input, settings.pads_to_longest} {
    if (info.text.sentences) prompt_ = prompt_for(info, texts_.column, settings.prompt_name);
  }

  std::string id_column() const override { return texts_.id_column; }

  DatasetPtr next(std::vector<std::string>& ids) override {
    constexpr std::size_t bytes_at_a_time = 1U << 20U;
    ids.clear();
    std::vector<std::string> portion;
    std::string text;
    std::string id;
    for (std::size_t bytes = 0; bytes < bytes_at_a_time && !is_done_;) {
      is_done_ = !texts_.next(text, id);
      if (is_done_) break;
      bytes += text.size() + 1;
      portion.push_back(text);
      if (!texts_.id_column.empty()) ids.push_back(id);
    }
    if (portion.empty()) return nullptr;
    return info_.text.sentences ? texts_to_embed(std::move(portion), prompt_, info_, batching_)
                                : texts_to_tag(std::move(portion), info_, batching_);
  }

 private:
  RawTexts texts_;
  const DataInfo& info_;
  TokenBatching batching_;
  std::string prompt_;
  bool is_done_ = false;
};

}  // namespace

std::unique_ptr<Feed> open_raw_texts(const fs::path& input, std::optional<TableFormat> format, const DataInfo& info,
                                     const FeedSettings& settings) {
  RawTexts texts;
  if (info.target.kind == TargetKind::tags && settings.text_columns.empty() &&
      looks_like_conll(input, settings.encoding)) {
    texts = texts_of_conll(input, settings);
  } else {
    texts = format ? texts_of_table(input, std::move(*format), info, settings) : texts_of_lines(input, settings);
  }
  return std::make_unique<RawTextFeed>(std::move(texts), input, info, settings);
}

}  // namespace trainctl
