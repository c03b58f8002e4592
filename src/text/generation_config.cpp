#include "text/generation_config.h"

#include <algorithm>

#include "config/codec.h"
#include "io/files/json_tree.h"
#include "text/chat/chat_template.h"

namespace trainctl {
namespace {

Node config_among(const Assets& assets, const char* file) {
  return assets.contains(file) ? parse_json_object(assets.at(file), file) : Node::of(Node::Kind::mapping);
}

std::vector<std::int64_t> listed_end_tokens(const Assets& assets) {
  for (const char* file : {generation_config_file, config_file}) {
    const Node config = config_among(assets, file);
    const Node* listed = config.find("eos_token_id");
    if (listed != nullptr && !listed->is_none()) return Codec<std::vector<std::int64_t>>::read(*listed);
  }
  return {};
}

}  // namespace

TokenIds end_tokens(const Assets& assets, const Tokenizer& tokenizer) {
  TokenIds ids;
  for (const std::int64_t id : listed_end_tokens(assets)) ids.push_back(static_cast<TokenId>(id));
  if (tokenizer.special().end) ids.push_back(*tokenizer.special().end);
  return ids;
}

void list_end_of_turn(Assets& assets, const TokenizerPtr& tokenizer) {
  const std::optional<TokenId> end = ChatTemplate(tokenizer, "the chat template").end_of_turn();
  std::vector<std::int64_t> ids = listed_end_tokens(assets);
  if (!end || std::ranges::count(ids, *end) > 0) return;
  ids.push_back(*end);
  Node config = config_among(assets, generation_config_file);
  config.set("eos_token_id", Codec<std::vector<std::int64_t>>::write(ids));
  assets[generation_config_file] = to_json(config);
}

}  // namespace trainctl
