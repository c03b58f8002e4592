#include "text/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/json_text.h"
#include "text/tokenizer/class_stages.h"
#include "text/tokenizer/tokenizer_classes.h"

namespace trainctl {
namespace {

using nlohmann::json;
using Family = TokenizerFamily;

bool names_tokens(const std::string& key, const json& value) {
  return (key.ends_with("_token") && (value.is_string() || value.is_object())) ||
         is_among(key, {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"});
}

bool is_known(const std::string& key, const json& value) {
  const bool is_obeyed =
      names_tokens(key, value) ||
      is_among(key, {"add_bos_token", "add_eos_token", "add_prefix_space", "added_tokens_decoder", "do_lower_case",
                     "extra_ids", "legacy", "max_len", "model_input_names", "model_max_length", "strip_accents",
                     "tokenize_chinese_chars", "tokenizer_class", "trim_offsets", "truncation_side"});
  // Padding is masked, ids are not decoded by these rules, and the rest is for calls that are not made here.
  const bool changes_no_id = is_among(key, {"backend",
                                            "chat_template",
                                            "clean_up_tokenization_spaces",
                                            "errors",
                                            "fast",
                                            "from_slow",
                                            "is_local",
                                            "local_files_only",
                                            "max_length",
                                            "name_or_path",
                                            "pad_to_multiple_of",
                                            "pad_token_type_id",
                                            "padding",
                                            "padding_side",
                                            "processor_class",
                                            "response_schema",
                                            "response_template",
                                            "spaces_between_special_tokens",
                                            "stride",
                                            "truncation",
                                            "truncation_strategy",
                                            "use_default_system_prompt",
                                            "use_fast",
                                            "vocab_size"}) ||
                             key.ends_with("_file") || key.starts_with('_');
  const bool is_usual = value.empty() || (key == "do_basic_tokenize" && value == true) ||
                        (is_among(key, {"split_special_tokens", "fix_mistral_regex"}) && value == false);
  return is_obeyed || changes_no_id || is_usual;
}

std::string content_of(const json& token) { return token.is_object() ? token.at("content") : token; }

class Builder {
 public:
  explicit Builder(TokenizerSource& source) : source_(source), stages_(source.stages), config_(source.config) {}

  void build() {
    config_["tokenizer_class"] = tokenizer_class_of(source_);
    const Family family = family_of(config_["tokenizer_class"], source_.origin);
    refuse_unknown_keys();
    // Files from before `added_tokens_decoder` keep their tokens in two more files.
    const bool is_old = !config_.contains("added_tokens_decoder");
    if (is_old) config_.update(source_.special_tokens);
    const json roles = usual_roles(family);
    for (const auto& [role, token] : roles.items()) {
      if (!config_.contains(role) && id_of(token)) config_[role] = token;
    }
    add_numbered_tokens(is_old ? old_added_tokens() : config_.at("added_tokens_decoder"));
    add_special_tokens();
    build_stages(family);
  }

 private:
  void build_stages(Family family) {
    switch (family) {
      case Family::plain: break;
      case Family::bert:
        set_bert_stages();
        frame_as("BertProcessing");
        break;
      case Family::mpnet:
        set_bert_stages();
        frame_as_roberta(true, false);
        break;
      case Family::gpt2:
        set_prefix_space();
        frame_bare_vocabulary();
        break;
      case Family::roberta:
        set_prefix_space();
        frame_as_roberta(is_on("trim_offsets", true), is_on("add_prefix_space", false));
        break;
      case Family::llama: set_llama_stages(stages_, is_on("add_prefix_space", true), is_on("legacy", false)); break;
      case Family::gemma:
        set_gemma_stages(stages_, token_and_id("unk_token")[0]);
        drop_image_token();
        break;
      case Family::qwen2:
        set_qwen2_stages(stages_, is_on("add_prefix_space", false));
        // The class adds its special tokens again, which resets their flags.
        for (const json& token : special_tokens()) add(content_of(token), true);
        frame_bare_vocabulary();
        break;
      case Family::t5:
        set_unigram_stages(stages_, 2, true);
        add_sentinels();
        set_template({"A", "eos_token"}, {"B", "eos_token"}, 0);
        break;
      case Family::xlm_roberta:
        set_unigram_stages(stages_, 3, is_on("add_prefix_space", true));
        set_template({"bos_token", "A", "eos_token"}, {"eos_token", "B", "eos_token"}, 0);
        break;
    }
  }

  void refuse_unknown_keys() {
    std::vector<std::string> unknown;
    for (const auto& [key, value] : config_.items()) {
      if (!is_known(key, value)) unknown.push_back(key);
    }
    if (!unknown.empty() && source_.origin != TokenizerSource::Origin::file) throw BadValue(join(unknown, ", "));
    for (const std::string& key : unknown) config_.erase(key);
  }

  std::optional<std::int64_t> id_of(const std::string& text) const {
    if (const auto added = added_at_.find(text); added != added_at_.end()) {
      return stages_.at("added_tokens").at(added->second).at("id").get<std::int64_t>();
    }
    const json& vocabulary = stages_.at("model").at("vocab");
    if (vocabulary.is_array()) {
      const auto piece = piece_ids_.find(text);
      return piece == piece_ids_.end() ? std::nullopt : std::optional(piece->second);
    }
    return vocabulary.contains(text) ? std::optional(vocabulary.at(text).get<std::int64_t>()) : std::nullopt;
  }

  /// A token that the vocabulary lacks gets the next free id.
  std::int64_t add(const json& token, bool is_special) {
    const std::string text = content_of(token);
    const std::optional<std::int64_t> known = id_of(text);
    json entry = {{"id", known ? *known : next_id_++}, {"content", text}};
    const auto flag = [&](const char* name, bool usual) {
      return token.is_object() ? token.value(name, usual) : usual;
    };
    entry["special"] = is_special || flag("special", false);
    entry["normalized"] = flag("normalized", entry["special"] == false);
    for (const char* name : {"single_word", "lstrip", "rstrip"}) entry[name] = flag(name, false);
    json& added = stages_["added_tokens"];
    added[added_at_.try_emplace(text, added.size()).first->second] = entry;
    return entry["id"];
  }

  std::vector<json> special_tokens() const {
    std::vector<json> tokens;
    // In the order in which `transformers` gives new ones their ids.
    for (const char* role :
         {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
      if (names_tokens(role, member(config_, role))) tokens.push_back(config_.at(role));
    }
    for (const auto& [key, value] : config_.items()) {
      if (key.ends_with("_token") && names_tokens(key, value)) tokens.push_back(value);
    }
    for (const auto& [key, value] : config_.items()) {
      if (!key.ends_with("_token") && names_tokens(key, value)) tokens.insert(tokens.end(), value.begin(), value.end());
    }
    return tokens;
  }

  json old_added_tokens() const {
    const std::vector<json> special = special_tokens();
    json by_id = json::object();
    for (const auto& [text, id] : source_.added_tokens.items()) {
      if (added_at_.contains(text)) continue;
      by_id[id.dump()] = {{"content", text}, {"special", std::ranges::count(special, text, content_of) > 0}};
    }
    return by_id;
  }

  void add_numbered_tokens(const json& by_id) {
    std::map<std::int64_t, json> ordered;
    for (const auto& [id, token] : by_id.items()) ordered[json::parse(id).get<std::int64_t>()] = token;
    for (const auto& [id, token] : ordered) {
      if (add(token, false) == id) continue;
      throw BadValue("the added token ", content_of(token), " at the id ", id, ", out of step with the vocabulary");
    }
  }

  /// Python reads a token's flags from tokenizer.json, so the config keeps only its text.
  void add_special_tokens() {
    for (const json& token : special_tokens()) {
      if (!added_at_.contains(content_of(token))) add(token, true);
    }
    for (const auto& [key, value] : config_.items()) {
      if (!names_tokens(key, value)) continue;
      if (key.ends_with("_token")) {
        value = content_of(value);
        continue;
      }
      for (json& token : value) token = content_of(token);
    }
  }

  json token_and_id(const char* role) const {
    if (!member(config_, role).is_string()) throw BadValue("no ", role, " in its vocabulary");
    return json::array({config_.at(role), id_of(config_.at(role)).value()});
  }

  void frame_as(const std::string& type) {
    if (!member(stages_, "post_processor").is_null()) return;
    stages_["post_processor"] = {
        {"type", type}, {"sep", token_and_id("sep_token")}, {"cls", token_and_id("cls_token")}};
  }

  void frame_as_roberta(bool trims_offsets, bool has_prefix_space) {
    frame_as("RobertaProcessing");
    json& frame = stages_["post_processor"];
    if (member(frame, "type") != "RobertaProcessing") return;
    frame.update({{"trim_offsets", trims_offsets}, {"add_prefix_space", has_prefix_space}});
  }

  /// The items are `A` and `B` for the texts, and roles of tokens. A pair's template is `first` and then `second`.
  void set_template(const std::vector<std::string>& first, const std::vector<std::string>& second, int second_type) {
    json frame = {{"type", "TemplateProcessing"}};
    json items = json::array();
    const auto add_item = [&](const std::string& item, int type) {
      if (!item.ends_with("_token")) return items.push_back({{"Sequence", {{"id", item}, {"type_id", type}}}});
      const json token = token_and_id(item.c_str());
      frame["special_tokens"][token[0].get<std::string>()] = {
          {"id", token[0]}, {"ids", json::array({token[1]})}, {"tokens", json::array({token[0]})}};
      items.push_back({{"SpecialToken", {{"id", token[0]}, {"type_id", type}}}});
    };
    for (const std::string& item : first) add_item(item, 0);
    frame["single"] = items;
    for (const std::string& item : second) add_item(item, second_type);
    frame["pair"] = items;
    stages_["post_processor"] = std::move(frame);
  }

  /// `transformers` obeys these two keys only where there is no tokenizer.json.
  void frame_bare_vocabulary() {
    if (source_.origin != TokenizerSource::Origin::vocabulary) return;
    const auto around = [&](const char* text) {
      std::vector<std::string> items = {text};
      if (is_on("add_bos_token", false)) items.insert(items.begin(), "bos_token");
      if (is_on("add_eos_token", false)) items.emplace_back("eos_token");
      return items;
    };
    if (around("A").size() > 1) set_template(around("A"), around("B"), 1);
  }

  /// Gemma 3's text models have the tokenizer of those that take images, but no embedding for its last token.
  void drop_image_token() {
    const auto token = added_at_.find("<image_soft_token>");
    if (token == added_at_.end() || member(source_.model_config, "vocab_size") != id_of(token->first).value()) return;
    stages_["added_tokens"].erase(token->second);
    added_at_ = index_added();
  }

  /// T5's tokens for masked spans.
  void add_sentinels() {
    constexpr int usual_count = 100;
    constexpr int most = 100'000;
    const int count = config_.value("extra_ids", usual_count);
    if (count > most) throw BadValue("extra_ids: ", count);
    for (int number = 0; number < count; ++number) {
      const std::string text = cat("<extra_id_", number, '>');
      if (!added_at_.contains(text)) add(text, true);
    }
  }

  bool is_on(const char* key, bool usual) const {
    const json value = member(config_, key);
    return value.is_null() ? usual : value.get<bool>();
  }

  void set_bert_stages() {
    json normalizer = {{"type", "BertNormalizer"},
                       {"clean_text", true},
                       {"handle_chinese_chars", is_on("tokenize_chinese_chars", true)},
                       {"lowercase", is_on("do_lower_case", true)}};
    const json strips = member(config_, "strip_accents");
    if (!strips.is_null() || member(stages_, "normalizer").contains("strip_accents")) {
      normalizer["strip_accents"] = strips;
    }
    stages_["normalizer"] = std::move(normalizer);
    stages_["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
    stages_["model"]["unk_token"] = token_and_id("unk_token")[0];
  }

  /// Further pre-tokenizers, such as one for digits, are those that the model was trained with, and stay.
  void set_prefix_space() {
    const auto set_in = [&](json& stage) {
      if (member(stage, "type") == "ByteLevel") stage["add_prefix_space"] = is_on("add_prefix_space", false);
    };
    json& pre_tokenizer = stages_["pre_tokenizer"];
    set_in(pre_tokenizer);
    if (pre_tokenizer.contains("pretokenizers")) std::ranges::for_each(pre_tokenizer["pretokenizers"], set_in);
  }

  std::map<std::string, std::size_t> index_added() const {
    std::map<std::string, std::size_t> positions;
    std::size_t position = 0;
    for (const json& token : member(stages_, "added_tokens")) positions[token.at("content")] = position++;
    return positions;
  }

  /// Unigram's vocabulary is a list of pieces with their scores.
  std::unordered_map<std::string, std::int64_t> index_pieces() const {
    std::unordered_map<std::string, std::int64_t> ids;
    const json& vocabulary = stages_.at("model").at("vocab");
    if (!vocabulary.is_array()) return ids;
    std::int64_t id = 0;
    for (const json& piece : vocabulary) ids[piece.at(0)] = id++;
    return ids;
  }

  std::int64_t first_free_id() const {
    std::int64_t last = -1;
    for (const json& entry : stages_.at("model").at("vocab")) {
      last = entry.is_array() ? last + 1 : std::max(last, entry.get<std::int64_t>());
    }
    for (const json& token : member(stages_, "added_tokens")) last = std::max(last, token.at("id").get<std::int64_t>());
    return last + 1;
  }

  TokenizerSource& source_;
  json& stages_;
  json& config_;
  std::map<std::string, std::size_t> added_at_ = index_added();  ///< Each text's place in `added_tokens`.
  std::unordered_map<std::string, std::int64_t> piece_ids_ = index_pieces();
  std::int64_t next_id_ = first_free_id();
};

}  // namespace

void apply_tokenizer_config(TokenizerSource& source, const std::string& place) {
  try {
    Builder(source).build();
  } catch (const json::exception&) {
    throw Error(ExitCode::bad_data, place, ": its tokenizer is damaged; save or copy its files again");
  } catch (const BadValue& setting) {
    throw Error(ExitCode::bad_data, place, ": its tokenizer's config has ", setting.what(),
                ", which is not implemented; ",
                source.origin == TokenizerSource::Origin::folder
                    ? "to use its tokenizer.json as that stands, name that file, or "
                    : "",
                "tokenise the text in Python for `lm`");
  }
}

}  // namespace trainctl
