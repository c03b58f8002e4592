#include "data/tagged/tagged_text.h"

#include "base/log.h"
#include "config/checker.h"
#include "data/tagged/conll.h"
#include "data/tagged/tagged_windows.h"
#include "data/text/text_info.h"
#include "io/tabular/row_source.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

TaggedFormat tagged_format_of(const TaggedText& settings, const fs::path& file) {
  const TaggedFields& named = settings.fields;
  if (settings.format) return *settings.format;
  if (settings.token_column || settings.tag_column) return TaggedFormat::conll;
  if (named.tokens || named.tags || named.text || named.spans) return TaggedFormat::records;
  const bool has_records = is_named_like_records(file) && !looks_like_conll(file, settings.encoding);
  return has_records ? TaggedFormat::records : TaggedFormat::conll;
}

/// A trained head goes on if it knows all the data's types.
TagSet tags_for_model(const TaggedCorpus& corpus, const ModelNeeds& needs) {
  if (needs.head_tags.empty()) return corpus.own_tags();
  TagSet trained(needs.head_tags);
  if (corpus.fits(trained)) return trained;
  log::info("the pretrained head knows other types than the data has (", few_of(trained.types()),
            "), so it starts afresh");
  return corpus.own_tags();
}

}  // namespace

void TaggedText::describe(Fields& f) {
  f.required("path", path, "The file, gzipped or not.", {.since = 2});
  f("format", format, "Default: records for JSON, Parquet, CSV and workbooks; otherwise conll.", {.since = 2});
  f("token_column", token_column, "For conll: the words' column, from 1. Default: the first that is no numbering.",
    {.min = 1, .since = 2});
  f("tag_column", tag_column,
    "For conll: the tags' column. Default: the training data's, or else the last with tags like B-PER, or UPOS in "
    "CoNLL-U.",
    {.min = 1, .since = 2});
  f("tokens_field", fields.tokens, "A record's list of words. Default: tokens or words.", {.since = 2});
  f("tags_field", fields.tags, "Its list of tags. Default: ner_tags, tags or labels.", {.since = 2});
  f("text_field", fields.text, "For spans: a record's text. Default: text.", {.since = 2});
  f("spans_field", fields.spans, "Its list of spans. Default: entities, spans or label.", {.since = 2});
  f("tag_names", tag_names, "For tags that are numbers: their names, in order. Default: those in a Parquet file.",
    {.since = 2});
  f("label_tokens", label_tokens,
    "The tokens that learn a tag: the first of each word that predict will see, the first of each word in the file, or "
    "all. Default: words.",
    {.since = 2});
  f("tokenizer", tokenizer, "bytes, a folder or a Hub id. Default: the model's.", {.since = 2});
  f("seq_len", seq_len, "Longer texts go in windows of so many tokens. Default: the model's positions, up to 1024.",
    {.min = 1, .max = 1e8, .since = 2});
  f("stride", stride, "How many tokens two windows share. Default: a quarter of one.", {.min = 0, .since = 2});
  f("encoding", encoding, "As iconv names it. Default: UTF-8, UTF-16, UTF-32 or Windows-1252, whichever fits.",
    {.since = 2});
  FolderData::describe(f);
}

void TaggedText::resolve(Checker& check) {
  if ((fields.tokens || fields.tags) && (fields.text || fields.spans)) {
    check.fail(fields.text ? "text_field" : "spans_field",
               "a record has tokens and tags, or a text and spans; remove one pair");
  }
  for (const std::string& name : tag_names) {
    if (std::ranges::count(tag_names, name) > 1) return check.fail("tag_names", "has ", name, " twice; remove one");
  }
}

TaggedCorpus TaggedText::read(const fs::path& file, const std::vector<std::string>& trained_names) const {
  const bool is_conll = tagged_format_of(*this, file) == TaggedFormat::conll;
  for (const auto& [name, is_idle] : {std::pair("token_column", token_column && !is_conll),
                                      {"tag_column", tag_column && !is_conll},
                                      {"tokens_field", fields.tokens && is_conll},
                                      {"tags_field", fields.tags && is_conll},
                                      {"text_field", fields.text && is_conll},
                                      {"spans_field", fields.spans && is_conll}}) {
    if (is_idle) throw BadKey(name, "means nothing to the format ", is_conll ? "conll" : "records", "; remove it");
  }
  TaggedCorpus corpus;
  corpus.number_names = tag_names.empty() ? trained_names : tag_names;
  if (is_conll) {
    read_conll(file, {token_column, tag_column, encoding}, corpus);
  } else {
    const std::unique_ptr<RowSource> rows = open_tagged_rows(file, encoding);
    const TaggedFields found = usual_tagged_fields(*rows, fields);
    if (!found.is_complete()) {
      throw BadKey("path", file, " has neither lists of tokens and tags, nor a text with spans; name two of ",
                   few_of(rows->columns(), 8), " in tokens_field and tags_field, or in text_field and spans_field");
    }
    read_tagged_records(*rows, found, tag_names.empty(), corpus);
  }
  if (corpus.documents.empty()) throw Error(ExitCode::bad_data, file, ": has no text; check how it was written");
  if (!tag_names.empty() && !corpus.has_numbers) throw BadKey("tag_names", file, " has no numbers for tags; remove it");
  return corpus;
}

DatasetPtr TaggedText::open(const Opening& opening) const {
  if (opening.needs.targets.value_or(TargetKind::tags) != TargetKind::tags) {
    throw BadKey("", "is for the objective token_classification; write that, or leave the objective out");
  }
  const DataInfo* fitted = opening.refits_targets ? nullptr : opening.fitted_for(DataKind::text);
  if (fitted != nullptr && fitted->target.kind != TargetKind::tags) fitted = nullptr;
  const std::string trained_names = fitted != nullptr ? fitted->target.noted("tag_names") : "";
  const fs::path file = located(opening);
  TaggedText settings = *this;
  if (fitted != nullptr && !tag_column && tagged_format_of(*this, file) == TaggedFormat::conll) {
    settings.tag_column = fitted->target.noted_number("tag_column");
  }
  TaggedCorpus corpus =
      settings.read(file, trained_names.empty() ? std::vector<std::string>() : split(trained_names, "\n"));

  DataInfo info = text_info({TargetKind::classes, seq_len, tokenizer, "tokenizer"}, opening);
  info.text.columns = {corpus.text_field};
  const TagSet tags = fitted != nullptr ? TagSet(fitted->target.names) : tags_for_model(corpus, opening.needs);
  if (fitted == nullptr && corpus.own_tags().types().empty()) {
    throw Error(ExitCode::bad_data, file, ": has no entity to learn; check which column or field holds the tags");
  }
  corpus.find_entities(tags);
  info.target = tag_targets(tags.names(), info);
  if (fitted != nullptr) info.target.notation = fitted->target.notation;
  if (tag_column) info.target.notation["tag_column"] = cat(*tag_column);
  if (corpus.has_numbers) info.target.notation["tag_names"] = join(corpus.number_names, "\n");
  note_windows(info, label_tokens, stride);
  return tagged_windows(std::move(corpus), std::move(info), {file, opening.needs.pads_to_longest()});
}

bool holds_tagged_text(const fs::path& file) {
  if (std::error_code absent; !fs::is_regular_file(file, absent)) return false;
  if (looks_like_conll(file, std::nullopt)) return true;
  if (!is_named_like_records(file)) return false;
  const std::unique_ptr<RowSource> rows = open_tagged_rows(file, std::nullopt);
  const TaggedFields found = usual_tagged_fields(*rows, {});
  if (!found.has_words() || !rows->next()) return found.is_complete();
  // A table may have a count of tokens, and a list of topics for tags.
  const auto count_in = [&](const std::string& name) {
    return items_in(*rows, rows->find_column(name).value()).size();
  };
  const std::size_t words = count_in(found.tokens.value());
  const bool are_listed = rows->cells()[rows->find_column(found.tokens.value()).value()].text.starts_with('[');
  return are_listed || (words > 1 && words == count_in(found.tags.value()));
}

}  // namespace trainctl
