#include "text/tokenizer_config.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/json_text.h"

namespace trainctl {
namespace {

using nlohmann::json;

/// Classes of one family build the same stages from the same keys. A plain one builds none.
enum class Family : std::uint8_t { plain, bert, gpt2, roberta };

std::string class_of(const TokenizerSource& source) {
  static const std::map<std::string, std::string> by_model_type = {
      {"bert", "BertTokenizer"}, {"distilbert", "BertTokenizer"}, {"electra", "BertTokenizer"},
      {"gpt2", "GPT2Tokenizer"}, {"bart", "RobertaTokenizer"},    {"roberta", "RobertaTokenizer"}};
  if (source.origin == TokenizerSource::Origin::file) return plain_tokenizer_class;
  for (const json* file : {&source.config, &source.model_config}) {
    if (const json name = member(*file, "tokenizer_class"); name.is_string()) return name;
  }
  const auto known = by_model_type.find(source.model_config.value("model_type", ""));
  if (known != by_model_type.end()) return known->second;
  if (source.origin == TokenizerSource::Origin::folder && !source.config.contains("do_lower_case")) {
    return plain_tokenizer_class;
  }
  if (!source.stages.at("model").contains("merges")) return "BertTokenizer";
  return source.origin == TokenizerSource::Origin::vocabulary ? "GPT2Tokenizer" : plain_tokenizer_class;
}

Family family_of(const std::string& python_class, TokenizerSource::Origin origin) {
  const std::string name = replace_all(replace_all(python_class, "TokenizerFast", ""), "Tokenizer", "");
  if (is_among(name, {"Bert", "ConvBert", "DistilBert", "Electra", "MobileBert", "SqueezeBert"})) return Family::bert;
  if (name == "GPT2") return Family::gpt2;
  if (is_among(name, {"Bart", "Longformer", "Roberta"})) return Family::roberta;
  const bool is_plain = python_class == "TokenizersBackend" ||
                        is_among(name, {"PreTrained", "Bloom", "CodeGen", "GPTNeoX", "Llama", "MPNet", "Qwen2"});
  if (!is_plain || origin == TokenizerSource::Origin::vocabulary) throw BadValue("tokenizer_class: ", python_class);
  return Family::plain;
}

bool names_tokens(const std::string& key, const json& value) {
  return (key.ends_with("_token") && (value.is_string() || value.is_object())) ||
         is_among(key, {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"});
}

bool is_known(const std::string& key, const json& value) {
  const bool is_obeyed =
      names_tokens(key, value) ||
      is_among(key, {"add_bos_token", "add_eos_token", "add_prefix_space", "added_tokens_decoder", "do_lower_case",
                     "max_len", "model_input_names", "model_max_length", "strip_accents", "tokenize_chinese_chars",
                     "tokenizer_class", "truncation_side"});
  // Padding is masked, ids are not decoded by these rules, and the rest is for calls that are not made here.
  const bool changes_no_id = is_among(key, {"backend",
                                            "chat_template",
                                            "clean_up_tokenization_spaces",
                                            "errors",
                                            "from_slow",
                                            "is_local",
                                            "legacy",
                                            "local_files_only",
                                            "max_length",
                                            "name_or_path",
                                            "pad_to_multiple_of",
                                            "pad_token_type_id",
                                            "padding",
                                            "padding_side",
                                            "processor_class",
                                            "spaces_between_special_tokens",
                                            "stride",
                                            "trim_offsets",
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

/// The special tokens that a class has unless its config names others.
json usual_roles(Family family) {
  switch (family) {
    case Family::bert:
      return {{"pad_token", "[PAD]"},
              {"unk_token", "[UNK]"},
              {"cls_token", "[CLS]"},
              {"sep_token", "[SEP]"},
              {"mask_token", "[MASK]"}};
    case Family::gpt2:
      return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
    case Family::roberta:
      return {{"bos_token", "<s>"},   {"eos_token", "</s>"},  {"cls_token", "<s>"},    {"sep_token", "</s>"},
              {"unk_token", "<unk>"}, {"pad_token", "<pad>"}, {"mask_token", "<mask>"}};
    default: return json::object();
  }
}

std::string content_of(const json& token) { return token.is_object() ? token.at("content") : token; }

class Builder {
 public:
  explicit Builder(TokenizerSource& source) : source_(source), stages_(source.stages), config_(source.config) {}

  void build() {
    config_["tokenizer_class"] = class_of(source_);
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

    if (family == Family::bert) build_bert();
    if (family == Family::gpt2 || family == Family::roberta) set_prefix_space();
    if (family == Family::roberta) frame_as("RobertaProcessing");
    if (family == Family::gpt2 && source_.origin == TokenizerSource::Origin::vocabulary) frame_as_gpt2();
  }

 private:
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
    json frame = {{"type", type}, {"sep", token_and_id("sep_token")}, {"cls", token_and_id("cls_token")}};
    if (type == "RobertaProcessing") frame.update({{"trim_offsets", true}, {"add_prefix_space", false}});
    stages_["post_processor"] = std::move(frame);
  }

  /// `transformers` obeys these two keys only where there is no tokenizer.json.
  void frame_as_gpt2() {
    const bool adds_start = is_on("add_bos_token", false);
    const bool adds_end = is_on("add_eos_token", false);
    if (!adds_start && !adds_end) return;
    json frame = {{"type", "TemplateProcessing"}};
    const auto add_token = [&](json& items, const char* role, int type) {
      const json token = token_and_id(role);
      frame["special_tokens"][token[0].get<std::string>()] = {
          {"id", token[0]}, {"ids", json::array({token[1]})}, {"tokens", json::array({token[0]})}};
      items.push_back({{"SpecialToken", {{"id", token[0]}, {"type_id", type}}}});
    };
    json items = json::array();
    for (const int type : {0, 1}) {
      if (adds_start) add_token(items, "bos_token", type);
      items.push_back({{"Sequence", {{"id", type == 0 ? "A" : "B"}, {"type_id", type}}}});
      if (adds_end) add_token(items, "eos_token", type);
      frame[type == 0 ? "single" : "pair"] = items;
    }
    stages_["post_processor"] = std::move(frame);
  }

  bool is_on(const char* key, bool usual) const {
    const json value = member(config_, key);
    return value.is_null() ? usual : value.get<bool>();
  }

  void build_bert() {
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
    frame_as("BertProcessing");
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

  std::int64_t first_free_id() const {
    std::int64_t last = -1;
    for (const json& id : stages_.at("model").at("vocab")) last = std::max(last, id.get<std::int64_t>());
    for (const json& token : member(stages_, "added_tokens")) last = std::max(last, token.at("id").get<std::int64_t>());
    return last + 1;
  }

  TokenizerSource& source_;
  json& stages_;
  json& config_;
  std::map<std::string, std::size_t> added_at_ = index_added();  ///< Each text's place in `added_tokens`.
  std::int64_t next_id_ = first_free_id();
};

}  // namespace

void apply_tokenizer_config(TokenizerSource& source, const std::string& place) {
  try {
    // Unigram's vocabulary is a list. Whoever reads the stages refuses that by name.
    if (source.stages.at("model").at("vocab").is_object()) Builder(source).build();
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
