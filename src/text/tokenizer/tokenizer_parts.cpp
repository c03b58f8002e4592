#include "text/tokenizer/tokenizer_parts.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_text.h"
#include "io/files/json_tree.h"
#include "text/tokenizer/decoders.h"
#include "text/tokenizer/stage_settings.h"
#include "text/tokenizer/unigram_model.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

using nlohmann::json;

KeptPieces kept_by(const std::string& type, const json& stage) {
  using Merged = KeptPieces::Merged;
  const auto behaviour = setting_or<std::string>(stage, "behavior", "Isolated");
  const bool inverts = setting_or(stage, "invert", false);
  if (behaviour == "Isolated") return {};
  if (behaviour == "Removed") return {.matches = inverts, .gaps = !inverts};
  if (behaviour == "MergedWithPrevious") return {.merged = inverts ? Merged::next : Merged::previous};
  if (behaviour == "MergedWithNext") return {.merged = inverts ? Merged::previous : Merged::next};
  throw BadValue("the behavior ", behaviour, " of ", type);
}

class PartsReader {
 public:
  TokenizerParts read(const json& file, const std::vector<json>& settings) {
    each_stage(member(file, "normalizer"), "normalizers", &PartsReader::add_normaliser);
    each_stage(member(file, "pre_tokenizer"), "pretokenizers", &PartsReader::add_pre_tokenizer);
    each_stage(member(file, "post_processor"), "processors", &PartsReader::add_post_processor);
    read_model(file.at("model"));
    each_stage(member(file, "decoder"), "decoders", &PartsReader::add_decoder);
    for (std::string& text : parts_.texts) text = decoder_.bytes_of(std::move(text), false);
    parts_.strips_leading_space = decoder_.strips_leading_space();
    for (const json& token : member(file, "added_tokens")) add_token(token);
    for (const std::vector<TemplatePiece>& frame : parts_.frames) {
      for (const TemplatePiece& part : frame) std::ranges::for_each(part.ids, [&](TokenId id) { text_of(id); });
    }
    parts_.special = {role(settings, {"bos_token"}, {"<s>", "<|begin_of_text|>"}),
                      role(settings, {"eos_token", "sep_token"}, {"<|endoftext|>", "</s>", "<|end_of_text|>", "[SEP]"}),
                      role(settings, {"pad_token"}, {"[PAD]", "<pad>"}),
                      role(settings, {"mask_token"}, {"[MASK]", "<mask>"})};
    if (!settings.empty()) read_limits(settings[0]);
    return std::move(parts_);
  }

 private:
  using StageReader = void (PartsReader::*)(const std::string& type, const json& stage);

  void each_stage(const json& stage, const char* list, StageReader reader) {
    constexpr int most_stages = 100;  // Each is a pass over the text, and pre-tokenizers call one another.
    if (stage.is_null()) return;
    if (++stages_ > most_stages) throw BadValue("more than ", most_stages, " stages");
    if (stage.at("type") != "Sequence") return (this->*reader)(stage.at("type"), stage);
    for (const json& inner : stage.at(list)) each_stage(inner, list, reader);
  }

  void read_limits(const json& config) {
    constexpr double unlimited = 1e9;  // `transformers` writes 1e30 for none.
    const json& length = member(config, config.contains("model_max_length") ? "model_max_length" : "max_len");
    if (length.is_number() && length > 0 && length < unlimited) parts_.max_length = length.get<std::int64_t>();
    parts_.truncates_left = member(config, "truncation_side") == "left";
    const json& inputs = member(config, "model_input_names");
    const auto is_token_types = [](const json& name) { return name == "token_type_ids"; };
    parts_.gives_token_types = !inputs.is_array() || std::ranges::any_of(inputs, is_token_types);
  }

  void add_normaliser(const std::string& type, const json& stage) {
    std::ranges::move(read_normaliser(type, stage), std::back_inserter(parts_.normalisers));
  }

  void add_split(PreTokenizer split) { parts_.pre_tokenizers.push_back({std::move(split)}); }

  void add_metaspace(const MetaspaceSettings& settings) {
    using Scope = PreTokenizerStage::Scope;
    const std::string& mark = settings.replacement;
    if (settings.prepend_scheme != "never") {
      const Scope scope = settings.prepend_scheme == "first" ? Scope::start : Scope::not_continued;
      parts_.pre_tokenizers.push_back({.rewrite = add_prefix_space(mark), .scope = scope});
    }
    parts_.pre_tokenizers.push_back({.rewrite = replace_spaces(mark)});
    if (settings.splits) {
      add_split(split_by_pattern(std::make_shared<Pattern>(mark, true), {.merged = KeptPieces::Merged::next}));
    }
  }

  void add_pre_tokenizer(const std::string& type, const json& stage) {
    if (parts_.is_over_bytes) throw BadValue("the pre-tokenizer ", type, " after ByteLevel");
    const KeptPieces kept = kept_by(type, stage);
    if (type == "ByteLevel") {
      parts_.is_over_bytes = true;
      if (setting_or(stage, "add_prefix_space", true)) parts_.pre_tokenizers.push_back({.rewrite = add_prefix_space()});
      if (setting_or(stage, "use_regex", true)) add_split(split_as_gpt2());
    } else if (type == "Metaspace") {
      add_metaspace(MetaspaceSettings(stage));
    } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit" || type == "Punctuation") {
      if (type != "Punctuation") add_split(split_by_character(is_white_space, {.matches = false}));
      if (type != "WhitespaceSplit") add_split(split_by_character(is_punctuation, kept));
    } else if (type == "Whitespace") {
      const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";
      const std::string pattern = cat('[', word, "]+|[^", word, "\\s]+");
      add_split(split_by_pattern(std::make_shared<Pattern>(pattern, false), {.gaps = false}));
    } else if (type == "Digits") {
      add_split(split_by_character(is_numeric, {}, !setting_or(stage, "individual_digits", false)));
    } else if (type == "Split") {
      add_split(split_by_pattern(pattern_of(stage), kept));
    } else {
      throw BadValue("the pre-tokenizer ", type);
    }
  }

  static std::vector<TemplatePiece> frame_of(const json& items, const json& tokens, std::size_t texts) {
    std::vector<TemplatePiece> frame;
    for (const json& item : items) {
      const bool is_text = item.contains("Sequence");
      const json& body = item.at(is_text ? "Sequence" : "SpecialToken");
      TemplatePiece& part = frame.emplace_back(TemplatePiece{.type = body.at("type_id")});
      if (is_text) {
        part.text = body.at("id") == "A" ? 0 : 1;
      } else {
        tokens.at(body.at("id").get<std::string>()).at("ids").get_to(part.ids);
      }
      if (part.text >= texts || part.type < 0) throw BadValue("a template that does not fit its texts");
    }
    return frame;
  }

  void add_post_processor(const std::string& type, const json& stage) {
    if (is_among(type, {"ByteLevel", "RobertaProcessing"}) && setting_or(stage, "trim_offsets", true)) {
      const bool keeps_prefix = setting_or(stage, "add_prefix_space", true);
      parts_.trimming = keeps_prefix ? OffsetTrimming::all_but_prefix_space : OffsetTrimming::all;
    }
    if (type == "TemplateProcessing") {
      parts_.frames = {frame_of(stage.at("single"), stage.at("special_tokens"), 1),
                       frame_of(stage.at("pair"), stage.at("special_tokens"), 2)};
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      const TokenIds start(1, stage.at("cls").at(1).get<TokenId>());
      const TokenIds end(1, stage.at("sep").at(1).get<TokenId>());
      const TokenId second = type == "BertProcessing" ? 1 : 0;
      parts_.frames[0] = {{start}, {.text = 0}, {end}};
      parts_.frames[1] = parts_.frames[0];
      parts_.frames[1].insert(
          parts_.frames[1].end(),
          {{second == 0 ? end : TokenIds()}, {.text = 1, .type = second}, {.ids = end, .type = second}});
    } else if (type != "ByteLevel") {
      throw BadValue("the post-processor ", type);
    }
  }

  std::string& text_of(TokenId id) {
    constexpr TokenId most_tokens = 1 << 22;
    if (id < 0 || id >= most_tokens) throw BadValue("the id ", id);
    const auto index = static_cast<std::size_t>(id);
    if (index >= parts_.texts.size()) parts_.texts.resize(index + 1);
    return parts_.texts[index];
  }

  void read_unigram(const json& model) {
    if (parts_.is_over_bytes) throw BadValue("Unigram over bytes");
    std::vector<UnigramPiece> pieces;
    for (const json& entry : model.at("vocab")) {
      const auto id = static_cast<TokenId>(pieces.size());
      text_of(id) = entry.at(0).get<std::string>();
      pieces.push_back({.text = text_of(id), .score = entry.at(1).get<double>(), .id = id});
    }
    std::optional<TokenId> unknown;
    if (!member(model, "unk_id").is_null()) unknown = model.at("unk_id").get<TokenId>();
    if (unknown && (*unknown < 0 || *unknown >= std::ssize(pieces))) throw BadValue("the unk_id ", *unknown);
    parts_.model = make_unigram_model(std::move(pieces), unknown, setting_or(model, "byte_fallback", false));
  }

  void read_model(const json& model) {
    // Early files do not name the type.
    const bool has_scores = model.at("vocab").is_array();
    const char* without_merges = has_scores ? "Unigram" : "WordPiece";
    const auto type = setting_or<std::string>(model, "type", model.contains("merges") ? "BPE" : without_merges);
    if (type == "Unigram" && has_scores) return read_unigram(model);
    if ((type != "BPE" && type != "WordPiece") || !model.at("vocab").is_object()) throw BadValue("the model ", type);
    ByText<TokenId> vocabulary;
    for (const auto& [token, id] : model.at("vocab").items()) {
      const auto number = id.get<TokenId>();
      vocabulary[token] = number;
      text_of(number) = token;
    }
    const auto unknown = vocabulary.find(setting_or<std::string>(model, "unk_token", ""));
    const auto unknown_id = unknown == vocabulary.end() ? std::nullopt : std::optional(unknown->second);
    const auto prefix = setting_or<std::string>(model, "continuing_subword_prefix", "");

    if (type == "WordPiece") {
      if (!unknown_id || parts_.is_over_bytes) throw BadValue("WordPiece over bytes, or without an unk_token");
      parts_.model = make_word_piece_model(std::move(vocabulary), *unknown_id, prefix,
                                           setting_or(model, "max_input_chars_per_word", 100));
      return;
    }
    for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const json& value = member(model, option);
      const bool is_off =
          value.is_null() || value == false || value == 0 || (value.is_string() && value.get<std::string>().empty());
      if (!is_off) throw BadValue("BPE with ", option);
    }
    BpeSpec pairs{.vocabulary = std::move(vocabulary),
                  .is_over_bytes = parts_.is_over_bytes,
                  .prefers_whole_words = setting_or(model, "ignore_merges", false),
                  .unknown = unknown_id,
                  .fuses_unknown = setting_or(model, "fuse_unk", false),
                  .has_byte_fallback = setting_or(model, "byte_fallback", false)};
    for (const json& merge : model.at("merges")) {
      const auto sides =
          merge.is_string() ? split(merge.get<std::string>(), " ") : merge.get<std::vector<std::string>>();
      if (sides.size() != 2) throw BadValue("the merge ", merge.dump());
      pairs.merges.emplace_back(sides[0], sides[1]);
    }
    parts_.model = make_bpe_model(std::move(pairs));
  }

  void add_decoder(const std::string& type, const json& stage) { decoder_.add(type, stage); }

  void add_token(const json& token) {
    const AddedToken& added =
        parts_.added.emplace_back(AddedToken{.text = token.at("content").get<std::string>(),
                                             .id = token.at("id").get<TokenId>(),
                                             .is_special = setting_or(token, "special", false),
                                             .is_normalised = setting_or(token, "normalized", false),
                                             .takes_space_before = setting_or(token, "lstrip", false),
                                             .takes_space_after = setting_or(token, "rstrip", false)});
    if (setting_or(token, "single_word", false)) throw BadValue("single_word, for ", in_quotes(added.text));
    text_of(added.id) = decoder_.bytes_of(added.text, true);
  }

  /// The token that the settings give this role, or else one that usually has it.
  std::optional<TokenId> role(const std::vector<json>& settings, std::initializer_list<const char*> keys,
                              std::initializer_list<const char*> usual) const {
    std::vector<std::string> candidates;
    for (const char* key : keys) {
      for (const json& file : settings) {
        const json& value = member(file, key).is_object() ? member(file.at(key), "content") : member(file, key);
        if (value.is_string()) candidates.push_back(value);
      }
    }
    candidates.insert(candidates.end(), usual.begin(), usual.end());
    for (const std::string& text : candidates) {
      const auto token = std::ranges::find(parts_.added, text, &AddedToken::text);
      if (token != parts_.added.end()) return token->id;
    }
    return std::nullopt;
  }

  TokenizerParts parts_;
  TokenDecoder decoder_;
  int stages_ = 0;
};

}  // namespace

TokenizerParts read_tokenizer_parts(const Assets& files, const std::string& place) {
  std::string current = "tokenizer.json";
  try {
    const auto parsed = [&](const char* name) {
      current = name;
      return json::parse(standard_json(files.at(current)));
    };
    std::vector<json> settings;
    for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
      if (files.contains(name)) settings.push_back(parsed(name));
    }
    return PartsReader().read(parsed("tokenizer.json"), settings);
  } catch (const json::exception&) {
    throw Error(ExitCode::bad_data, place, ": its ", current, " is damaged; save or copy it again");
  } catch (const BadValue& stage) {
    throw Error(ExitCode::bad_data, place, ": its tokenizer.json has ", stage.what(),
                ", which is not implemented; use another tokenizer, or tokenise the text in Python for `lm`");
  }
}

}  // namespace trainctl
