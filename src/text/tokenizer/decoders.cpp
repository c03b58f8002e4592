#include "text/tokenizer/decoders.h"

#include "text/tokenizer/stage_settings.h"
#include "text/tokenizer/word_model.h"

namespace trainctl {

void TokenDecoder::add(const std::string& type, const nlohmann::json& stage) {
  using Kind = Step::Kind;
  if (type == "ByteLevel") {
    steps_.push_back({Kind::byte_level});
  } else if (type == "WordPiece") {
    steps_.push_back({Kind::word_piece, setting_or<std::string>(stage, "prefix", "##")});
    strips_leading_space_ = true;
  } else if (type == "Fuse") {
    is_fused_ = true;
  } else if (is_fused_ != (type == "Strip")) {
    throw BadValue("the decoder ", type, is_fused_ ? " after Fuse" : " without Fuse before it");
  } else if (type == "Strip") {
    if (stage.at("content") != " " || stage.at("start") > 1 || stage.at("stop") != 0) {
      throw BadValue("a decoder Strip that takes more than one leading space");
    }
    strips_leading_space_ = stage.at("start") == 1;
  } else if (type == "ByteFallback") {
    steps_.push_back({Kind::byte_fallback});
  } else if (type == "Metaspace") {
    const MetaspaceSettings settings(stage);
    steps_.push_back({Kind::replace, settings.replacement, " "});
    strips_leading_space_ = settings.prepend_scheme != "never";
  } else if (type == "Replace") {
    const auto from = setting_or<std::string>(stage.at("pattern"), "String", "");
    const auto to = stage.at("content").get<std::string>();
    if (from.empty() || to.size() > from.size()) throw BadValue("a decoder Replace with a regex or a longer content");
    steps_.push_back({Kind::replace, from, to});
  } else {
    throw BadValue("the decoder ", type);
  }
}

std::string TokenDecoder::bytes_of(std::string token, bool is_added) const {
  for (const Step& step : steps_) {
    switch (step.kind) {
      case Step::Kind::byte_level:
        if (!is_added) token = unicode_to_bytes(token);
        break;
      case Step::Kind::word_piece:
        if (!is_added) token = token.starts_with(step.from) ? token.substr(step.from.size()) : cat(' ', token);
        break;
      case Step::Kind::replace: token = replace_all(token, step.from, step.to); break;
      case Step::Kind::byte_fallback:
        if (const std::optional<char> byte = byte_of_token(token)) token = *byte;
        break;
    }
  }
  return token;
}

}  // namespace trainctl
