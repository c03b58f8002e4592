#include "data/text/text.h"

#include "base/log.h"
#include "data/text/text_info.h"
#include "data/text/text_rows.h"
#include "io/files/json_tree.h"
#include "io/files/size_limit.h"
#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"
#include "io/tensors/pickle.h"
#include "text/corpus_tokens.h"

namespace trainctl {
namespace {

constexpr double usual_mlm_probability = 0.15;

std::vector<std::string> characters_of(const Corpus& corpus) {
  CharacterSet characters;
  read_corpus(corpus, [&](const Passage& passage, const fs::path& /*file*/) {
    characters.add(passage.prompt);
    characters.add(passage.text);
  });
  if (corpus.field || corpus.files.size() > 1) characters.add("\n");
  if (characters.characters().empty()) {
    throw Error(ExitCode::bad_data, corpus.files[0], ": has no text; check how it was written");
  }
  return characters.characters();
}

/// nanoGPT keeps the characters of a character-level set beside its ids.
std::vector<std::string> characters_in_pickle(const fs::path& file) {
  try {
    const std::string bytes = SizeLimit{"a table of characters", 32}.read(file);
    const Pickle pickle(bytes);
    const PickleValue* table = pickle.root().find("itos");
    if (table == nullptr) throw BadPickle("it has no itos");
    std::vector<std::string> characters(table->entries().size());
    for (const auto& [id, character] : table->entries()) {
      if (id->integer < 0 || id->integer >= std::ssize(characters)) throw BadPickle("its ids have gaps");
      characters[static_cast<std::size_t>(id->integer)] = character->data;
    }
    return characters;
  } catch (const BadPickle& error) {
    throw Error(ExitCode::bad_data, file, ": ", error.what(), "; write it again, or name the tokenizer");
  }
}

/// Opening JSON as a table reads all of it, which a large corpus should not wait for at every start.
std::optional<TextFormat> format_of_first_line(const fs::path& file, const std::optional<std::string>& encoding) {
  if (content_extension(file).find("json") == std::string::npos) return std::nullopt;
  const std::string start = TextStream(file, encoding).next_chunk();
  try {
    const Node record = parse_json_object(start.substr(0, start.find('\n')), file);
    if (record.find("prompt") != nullptr && record.find("completion") != nullptr) return TextFormat::pairs;
    return record.find("text") != nullptr ? std::optional(TextFormat::records) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A tokenizer that has no token for the end of a document gets a line end.
DocumentLayout layout_for(const DataInfo& info, const Corpus& corpus) {
  const Tokenizer& tokenizer = *info.text.tokenizer;
  DocumentLayout layout{.lists_records = corpus.field.has_value()};
  if (info.target.kind == TargetKind::next_tokens) layout.before = tokenizer.opening();
  if (corpus.field || corpus.files.size() > 1) {
    layout.after = tokenizer.special().end ? TokenIds{*tokenizer.special().end} : tokenizer.encode("\n");
  }
  return layout;
}

}  // namespace

void TextData::describe(Fields& f) {
  f.required("path", path, "A file or a folder of files, gzipped or not.");
  f("tokenizer", tokenizer, tokenizer_help);
  f("seq_len", seq_len, "Tokens in a sample. Default: the model's positions, up to 1024.", {.min = 1, .max = 1e8});
  f("format", format,
    "Default: tokens for .bin; pairs or records for JSON, Parquet, CSV and TSV, by their fields; otherwise plain.");
  f("field", field, "The field of a record that holds its text. Default: text.");
  f("prompt_field", prompt_field, "For pairs: what is given, and not learnt. Default: prompt.");
  f("completion_field", completion_field, "For pairs: what is learnt. Default: completion.");
  f("skip_false_labels", skip_false_labels,
    "For pairs: leave out those whose field `label` is false or 0. It must be set if there are any.", {.since = 2});
  f("token_type", token_type, "For tokens: the type of an id. Default: uint16.");
  f("encoding", encoding, "As iconv names it. Default: UTF-8, UTF-16, UTF-32 or Windows-1252, whichever fits.");
  f("mlm_probability", mlm_probability, "For a model that predicts masked tokens: their share. Default: 0.15.",
    {.above = 0, .max = 1});
  FolderData::describe(f);
}

TextFormat TextData::format_of(const std::vector<fs::path>& files) const {
  if (format) return *format;
  const auto named_format = [](const fs::path& file) {
    if (file.extension() == ".bin") return TextFormat::tokens;
    return is_named_like_records(file) ? TextFormat::records : TextFormat::plain;
  };
  if (token_type) return TextFormat::tokens;
  if (prompt_field || completion_field) return TextFormat::pairs;
  if (field) return TextFormat::records;
  const TextFormat first = named_format(files[0]);
  const auto other = std::ranges::find_if(files, [&](const fs::path& file) { return named_format(file) != first; });
  if (other != files.end()) {
    throw BadKey("path", files[0], " and ", *other, " are of different kinds; name one, or set format");
  }
  if (first != TextFormat::records) return first;
  if (const auto seen = format_of_first_line(files[0], encoding)) return *seen;
  const auto rows = open_rows(files[0], {.encoding = encoding, .expected_names = {"text", "prompt", "completion"}});
  if (rows->find_column("prompt") && rows->find_column("completion")) return TextFormat::pairs;
  if (rows->find_column("text")) return TextFormat::records;
  throw BadKey("field", files[0], " has no field `text`, nor `prompt` and `completion`; name one of ",
               few_of(rows->columns(), 8), " here, or two in prompt_field and completion_field");
}

Corpus TextData::corpus_of(std::vector<fs::path> files, TextFormat known_format) const {
  Corpus corpus{.files = std::move(files), .encoding = encoding};
  if (known_format == TextFormat::records) corpus.field = field.value_or("text");
  if (known_format == TextFormat::pairs) {
    corpus.field = completion_field.value_or("completion");
    corpus.prompt_field = prompt_field.value_or("prompt");
    corpus.skips_false_labels = skip_false_labels;
  }
  return corpus;
}

DatasetPtr TextData::open(const Opening& opening) const {
  const std::vector<fs::path> files = list_text_files(located(opening));
  const TextFormat known = format_of(files);
  const TargetKind targets = opening.needs.token_targets;
  for (const auto& [name, is_idle] : {std::pair("field", field && known != TextFormat::records),
                                      {"prompt_field", prompt_field && known != TextFormat::pairs},
                                      {"completion_field", completion_field && known != TextFormat::pairs},
                                      {"skip_false_labels", skip_false_labels && known != TextFormat::pairs},
                                      {"token_type", token_type && known != TextFormat::tokens},
                                      {"encoding", encoding && known == TextFormat::tokens}}) {
    if (is_idle) {
      throw BadKey(name, "means nothing to the format ", Codec<TextFormat>::write(known).text, "; remove it");
    }
  }
  if (mlm_probability && targets != TargetKind::masked_tokens) {
    throw BadKey("mlm_probability", "the model does not predict masked tokens; remove it");
  }
  if (known == TextFormat::pairs && targets != TargetKind::next_tokens) {
    throw BadKey("", "completions are for a model that predicts the next token; use gpt2 or llama");
  }
  if (known == TextFormat::tokens) {
    if (files.size() > 1) throw BadKey("path", "holds several files, and token ids are read from one; name it");
    return open_token_file(files[0], opening);
  }

  Corpus corpus = corpus_of(files, known);
  if (const DataInfo* fitted = opening.fitted_for(DataKind::text);
      fitted != nullptr && fitted->text.tokenizer && fitted->text.tokenizer->is_of_format_1()) {
    corpus.skips_false_labels = skip_false_labels.value_or(false);
    corpus.is_of_format_1 = true;
  }
  const DataInfo info =
      text_info({targets, seq_len, tokenizer, "tokenizer", [&] { return characters_of(corpus); }}, opening);
  const auto tokens = tokenise(corpus, *info.text.tokenizer, layout_for(info, corpus));
  const TokenBatching batching{located(opening), opening.needs.pads_to_longest(),
                               mlm_probability.value_or(usual_mlm_probability)};
  return known == TextFormat::pairs ? completion_rows(tokens, info, batching) : window_rows(tokens, info, batching);
}

DatasetPtr TextData::open_token_file(const fs::path& file, const Opening& opening) const {
  const std::int64_t width = token_type == TokenType::uint32 ? 4 : 2;
  if (File::to_read(file, ExitCode::bad_data).size() % width != 0) {
    throw Error(ExitCode::bad_data, file, ": its size is not a multiple of ", width,
                " bytes; copy it again, or set token_type or format");
  }
  const auto tokens = std::make_shared<TokenFile>(file, width);
  const fs::path pickle = file.parent_path() / "meta.pkl";
  const DataInfo* fitted = opening.fitted_for(DataKind::text);
  TextRequest request{opening.needs.token_targets, seq_len, tokenizer, "tokenizer"};
  if (path_exists(pickle) && tokenizer.value_or("chars") == "chars") {
    request.tokenizer = "chars";
    request.characters = [&] { return characters_in_pickle(pickle); };
  }
  const bool has_only_ids =
      !request.tokenizer && (fitted != nullptr ? !fitted->text.tokenizer : opening.needs.tokenizer.empty());
  if (has_only_ids) request.tokenizer = "bytes";
  DataInfo info = text_info(request, opening);
  if (has_only_ids) {
    info.text = {};
    set_vocabulary(info, fitted != nullptr ? fitted->target.num_classes
                                           : std::max(opening.needs.vocabulary, tokens->largest_id() + 1));
    if (fitted == nullptr) {
      log::warning(
          file,
          ": no tokenizer is named, so the model will not be able to generate text; set `tokenizer`, such as gpt2");
    }
  }
  return window_rows(tokens, info,
                     {file, opening.needs.pads_to_longest(), mlm_probability.value_or(usual_mlm_probability)});
}

}  // namespace trainctl
