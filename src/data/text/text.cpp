#include "data/text/text.h"

#include "base/log.h"
#include "data/task.h"
#include "data/text/text_info.h"
#include "data/text/text_rows.h"
#include "io/files/size_limit.h"
#include "io/tensors/pickle.h"
#include "text/chat/chat_corpus.h"
#include "text/chat/template_sources.h"
#include "text/corpus/corpus_tokens.h"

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
    "Default: tokens for .bin; for JSON, Parquet, CSV and TSV, what their fields suggest; otherwise plain.");
  f("field", field, "The field of a record that holds its text. Default: text.");
  f("prompt_field", prompt_field, "What is given, and not learnt. Default: prompt, instruction or question.");
  f("completion_field", completion_field, "What is learnt. Default: completion, output, response or answer.");
  f("messages_field", messages_field, "A conversation's messages. Default: messages or conversations.", {.since = 2});
  f("chosen_field", chosen_field, "For preferences: the better answer. Default: chosen.", {.since = 2});
  f("rejected_field", rejected_field, "For preferences: the worse answer. Default: rejected.", {.since = 2});
  f("chat_template", chat_template,
    "A Jinja file, a model whose template to take, or simple for a base model. Default: the tokenizer's.",
    {.since = 2});
  f("use_chat_template", use_chat_template,
    "False joins a prompt and its answer as they are written. Default: true if there is a template.", {.since = 2});
  f("skip_false_labels", skip_false_labels,
    "For pairs: leave out those whose field `label` is false or 0. It must be set if there are any.", {.since = 2});
  f("token_type", token_type, "For tokens: the type of an id. Default: uint16.");
  f("encoding", encoding, "As iconv names it. Default: UTF-8, UTF-16, UTF-32 or Windows-1252, whichever fits.");
  f("mlm_probability", mlm_probability, "For a model that predicts masked tokens: their share. Default: 0.15.",
    {.above = 0, .max = 1});
  FolderData::describe(f);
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

void TextData::refuse_idle_keys(TextFormat known, TargetKind targets) const {
  const bool is_conversation = known == TextFormat::pairs || known == TextFormat::conversations;
  const bool has_prompts = is_conversation || known == TextFormat::preferences;
  for (const auto& [name, is_idle] : {std::pair("field", field && known != TextFormat::records),
                                      {"prompt_field", prompt_field && (!has_prompts || messages_field)},
                                      {"completion_field", completion_field && (!is_conversation || messages_field)},
                                      {"messages_field", messages_field && known != TextFormat::conversations},
                                      {"chosen_field", chosen_field && known != TextFormat::preferences},
                                      {"rejected_field", rejected_field && known != TextFormat::preferences},
                                      {"chat_template", chat_template && !has_prompts},
                                      {"use_chat_template", use_chat_template == true && !has_prompts},
                                      {"skip_false_labels", skip_false_labels && !is_conversation},
                                      {"token_type", token_type && known != TextFormat::tokens},
                                      {"encoding", encoding && known == TextFormat::tokens}}) {
    if (is_idle) {
      throw BadKey(name, "means nothing to the format ", Codec<TextFormat>::write(known).text, "; remove it");
    }
  }
  if (chat_template && use_chat_template == false) {
    throw BadKey("chat_template", "use_chat_template is false; remove one");
  }
  if (mlm_probability && targets != TargetKind::masked_tokens) {
    throw BadKey("mlm_probability", "the model does not predict masked tokens; remove it");
  }
  if (has_prompts && targets != TargetKind::next_tokens) {
    throw BadKey("", "completions are for a model that predicts the next token; use gpt2 or llama");
  }
}

DataInfo TextData::info_for(const Corpus& corpus, const Opening& opening) const {
  const auto characters = [&] { return characters_of(corpus); };
  DataInfo info = text_info({opening.needs.token_targets, seq_len, tokenizer, "tokenizer", characters}, opening);
  if (!chat_template || *chat_template == info.text.chat_template_name) return info;
  try {
    info.text.tokenizer = with_chat_template(*info.text.tokenizer, *chat_template);
  } catch (const BadValue& error) {
    throw BadKey("chat_template", error.what());
  }
  info.text.chat_template_name = *chat_template;
  return info;
}

DatasetPtr TextData::open(const Opening& opening) const {
  refuse_tags(opening.needs);
  if (opening.needs.targets == TargetKind::matches) {
    throw BadKey("", "does not say which texts belong together, which embedding needs; read the file with table");
  }
  const std::vector<fs::path> files = list_text_files(located(opening));
  const TextFormat known = format_of(files, [&] {
    if (tokenizer == "chars" || opening.needs.token_targets != TargetKind::next_tokens) return false;
    const TextInfo text = info_for({}, opening).text;
    return ChatTemplate::exists_in(*text.tokenizer) && text.is_chat != false;
  });
  refuse_idle_keys(known, opening.needs.token_targets);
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
  DataInfo info = info_for(corpus, opening);
  if (known != TextFormat::plain && known != TextFormat::records) {
    const ChatCorpus chats = chats_of(files, known);
    info.text.is_chat = is_chat(chats, known, info.text);
    if (*info.text.is_chat || known == TextFormat::preferences) return open_chats(chats, info, opening);
  }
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
