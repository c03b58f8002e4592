#include "export/gguf_tokenizer.h"

#include <set>

#include "base/json_text.h"
#include "base/log.h"
#include "export/gguf_tokenizer_kind.h"
#include "io/files/json_tree.h"
#include "models/hub/hub_config.h"
#include "text/tokenizer/stage_settings.h"

namespace trainctl {
namespace {

using nlohmann::json;

/// By llama.cpp's numbers.
enum class GgufTokenType : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

json json_asset(const Assets& assets, const std::string& name) {
  return assets.contains(name) ? json::parse(standard_json(assets.at(name))) : json::object();
}

/// By name. As in `transformers`, files count for more than the config.
std::map<std::string, std::string> named_chat_templates(const Assets& files) {
  std::map<std::string, std::string> templates;
  for (const auto& [name, text] : files) {
    if (name.ends_with(".jinja")) {
      templates[name == "chat_template.jinja" ? "default" : fs::path(name).stem().native()] = text;
    }
  }
  if (!templates.empty()) return templates;
  const json written = member(json_asset(files, "tokenizer_config.json"), "chat_template");
  if (written.is_string()) return {{"default", written}};
  for (const auto& [name, entry] : written.items()) {
    templates[entry.is_object() ? entry.at("name").get<std::string>() : name] =
        entry.is_object() ? entry.at("template") : entry;
  }
  return templates;
}

class GgufVocabulary {
 public:
  GgufVocabulary(GgufWriter& writer, const Tokenizer& tokenizer, std::int64_t size)
      : writer_(writer),
        tokenizer_(tokenizer),
        stages_(json_asset(tokenizer.files(), "tokenizer.json")),
        kind_(gguf_tokenizer_kind(stages_)),
        templates_(named_chat_templates(tokenizer.files())) {
    for (std::int64_t id = 0; id < size; ++id) tokens_.push_back(cat("[PAD", id, ']'));
    types_.resize(tokens_.size(), GgufTokenType::unused);
  }

  void add(const Assets& assets) {
    read_tokens();
    if (kind_.strips_as_phi3) writer_.add_string("general.name", "Phi-3");
    writer_.add_string("tokenizer.ggml.model", kind_.is_sentencepiece ? "llama" : "gpt2");
    writer_.add_string("tokenizer.ggml.pre", kind_.pre);
    writer_.add_array("tokenizer.ggml.tokens", tokens_);
    std::vector<std::int32_t> types;
    types.reserve(types_.size());
    for (const GgufTokenType type : types_) types.push_back(static_cast<std::int32_t>(type));
    writer_.add_array("tokenizer.ggml.token_type", types);
    if (kind_.is_sentencepiece) {
      require_sentencepiece_vocabulary();
      add_scores();
    } else {
      std::vector<std::string> merges;
      merges.reserve(merges_.size());
      for (const auto& [left, right] : merges_) merges.push_back(cat(left, ' ', right));
      writer_.add_array("tokenizer.ggml.merges", merges);
    }
    add_special_ids(end_ids(assets));
    if (kind_.is_sentencepiece) add_space_prefix();
    add_templates();
  }

 private:
  void set_token(const json& id, const std::string& text, GgufTokenType type) {
    const auto at = id.get<std::size_t>();
    if (at >= tokens_.size()) return;
    tokens_[at] = text;
    types_[at] = type;
    ids_[text] = static_cast<TokenId>(at);
  }

  void read_tokens() {
    using enum GgufTokenType;
    const json& model = stages_.at("model");
    for (const auto& [text, id] : model.at("vocab").items()) {
      set_token(id, text, kind_.is_sentencepiece && byte_of_token(text) ? byte : normal);
    }
    for (const json& token : member(stages_, "added_tokens")) {
      const auto text = token.at("content").get<std::string>();
      // Gemma adds its runs of spaces in a form that text does not have, so it is merges that make them.
      if (kind_.is_sentencepiece && ids_.contains(text) && replace_all(text, space_mark, "").empty()) continue;
      const GgufTokenType special = kind_.is_sentencepiece && text == "<unk>" ? unknown : control;
      set_token(token.at("id"), text, setting_or(token, "special", false) ? special : user_defined);
    }
    for (const json& merge : model.at("merges")) {
      const auto sides =
          merge.is_string() ? split(merge.get<std::string>(), " ") : merge.get<std::vector<std::string>>();
      merges_.emplace_back(sides.at(0), sides.at(1));
    }
  }

  bool is_normal(std::string_view text) const {
    const auto found = ids_.find(text);
    return found != ids_.end() && types_[static_cast<std::size_t>(found->second)] == GgufTokenType::normal;
  }

  /// llama.cpp has no list of merges for these tokenizers. As SentencePiece does, it joins any two tokens that make a
  /// third, and it needs a token for every byte.
  void require_sentencepiece_vocabulary() const {
    for (int value = 0; value < 256; ++value) {
      const auto byte = static_cast<char>(value);
      if (!ids_.contains(token_of_byte(byte)) && !ids_.contains(cat(byte))) {
        throw BadValue("no token ", token_of_byte(byte));
      }
    }
    const std::set<std::pair<std::string_view, std::string_view>> merges(merges_.begin(), merges_.end());
    for (const std::string_view token : tokens_) {
      if (!is_normal(token)) continue;
      for (std::size_t cut = 1; cut < token.size(); ++cut) {
        const std::string_view left = token.substr(0, cut);
        const std::string_view right = token.substr(cut);
        if (!is_normal(left) || !is_normal(right) || merges.contains({left, right})) continue;
        throw BadValue("the token ", in_quotes(token), " without a merge of ", in_quotes(left), " and ",
                       in_quotes(right));
      }
    }
  }

  /// The token with the highest score is made first, so a score is minus the rank of the token's first merge.
  void add_scores() {
    std::vector<float> scores(tokens_.size(), -static_cast<float>(merges_.size()));
    for (std::size_t rank = merges_.size(); rank > 0; --rank) {
      const auto made = ids_.find(merges_[rank - 1].first + merges_[rank - 1].second);
      if (made != ids_.end()) scores[static_cast<std::size_t>(made->second)] = -static_cast<float>(rank - 1);
    }
    writer_.add_array("tokenizer.ggml.scores", scores);
  }

  /// The tokens that end an answer, with the tokenizer's own first.
  TokenIds end_ids(const Assets& assets) const {
    TokenIds ids;
    if (const std::optional<TokenId> end = tokenizer_.special().end) ids.push_back(*end);
    json listed = member(json_asset(assets, generation_config_file), "eos_token_id");
    if (listed.is_null()) listed = member(json_asset(assets, config_file), "eos_token_id");
    for (const json& id : listed) {
      const bool is_token = id.is_number_unsigned() && id.get<std::size_t>() < tokens_.size();
      if (is_token && std::ranges::count(ids, id.get<TokenId>()) == 0) ids.push_back(id.get<TokenId>());
    }
    if (!ids.empty()) return ids;
    // llama.cpp would take a fixed id. This byte is in no UTF-8 text.
    const auto unused = ids_.find(kind_.is_sentencepiece ? token_of_byte('\xff') : bytes_to_unicode("\xff"));
    if (unused == ids_.end()) throw BadValue("no eos_token");
    return {unused->second};
  }

  /// llama.cpp puts the start token before a conversation too, whereas `transformers` leaves that to the template.
  bool adds_start(const TokenIds& opening) const {
    if (opening.empty() || !templates_.contains("default")) return !opening.empty();
    const std::string& text = templates_.at("default");
    return text.find("bos_token") != std::string::npos ||
           text.find(tokenizer_.bytes_of(opening[0])) != std::string::npos;
  }

  void add_special_ids(const TokenIds& ends) {
    constexpr std::array end_keys = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                     "tokenizer.ggml.eom_token_id"};
    if (ends.size() > end_keys.size()) throw BadValue("more than ", end_keys.size(), " tokens in eos_token_id");
    for (std::size_t at = 0; at < ends.size(); ++at) writer_.add_count(end_keys.at(at), ends[at]);
    writer_.add_array("tokenizer.ggml.eos_token_ids", ends);  // Ollama reads these.

    const TokenIds opening = tokenizer_.opening();
    if (opening.size() > 1) throw BadValue("a post-processor that puts several tokens before a text");
    const SpecialTokens& special = tokenizer_.special();
    writer_.add_count("tokenizer.ggml.bos_token_id", opening.empty() ? special.start.value_or(ends[0]) : opening[0]);
    if (special.padding) writer_.add_count("tokenizer.ggml.padding_token_id", *special.padding);
    const auto unknown = std::ranges::find(types_, GgufTokenType::unknown);
    if (unknown != types_.end()) writer_.add_count("tokenizer.ggml.unknown_token_id", unknown - types_.begin());
    writer_.add_bool("tokenizer.ggml.add_bos_token", adds_start(opening));
    writer_.add_bool("tokenizer.ggml.add_eos_token", false);
  }

  /// llama.cpp puts a space before every text between added tokens, or before none. A conversation has many such texts
  /// and mostly starts with an added token, so there `none` is right for a tokenizer that marks only the first.
  void add_space_prefix() {
    using Prefix = GgufTokenizerKind::Prefix;
    const bool is_for_chat = kind_.prefix == Prefix::first_text && templates_.contains("default");
    writer_.add_bool("tokenizer.ggml.add_space_prefix", kind_.prefix != Prefix::never && !is_for_chat);
    if (is_for_chat) {
      log::warning(
          "llama.cpp lacks the tokenizer's prepend_scheme, so it puts no space before a prompt's first word; "
          "a prompt that starts with a special token or a space gets the same ids");
    } else if (kind_.prefix == Prefix::first_text || kind_.prefix == Prefix::unless_there) {
      log::warning(
          "llama.cpp lacks the tokenizer's prepend_scheme, so it may add a space after a special token, or before "
          "a prompt that starts with a space; other prompts get the same ids");
    }
  }

  void add_templates() {
    std::vector<std::string> names;
    for (const auto& [name, text] : templates_) {
      writer_.add_string(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, text);
      if (name != "default") names.push_back(name);
    }
    if (!names.empty()) writer_.add_array("tokenizer.chat_templates", names);
  }

  GgufWriter& writer_;
  const Tokenizer& tokenizer_;
  json stages_;
  GgufTokenizerKind kind_;
  std::map<std::string, std::string> templates_;
  std::vector<std::string> tokens_;
  std::vector<GgufTokenType> types_;
  ByText<TokenId> ids_;
  std::vector<std::pair<std::string, std::string>> merges_;
};

}  // namespace

void add_gguf_tokenizer(GgufWriter& writer, const Tokenizer& tokenizer, std::int64_t vocabulary_size,
                        const Assets& assets) {
  try {
    GgufVocabulary(writer, tokenizer, vocabulary_size).add(assets);
  } catch (const json::exception&) {
    throw BadValue("a damaged setting");
  }
}

}  // namespace trainctl
