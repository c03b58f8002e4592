#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json_text.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

struct Conversation {
  OrderedJson messages = OrderedJson::array();    ///< As `transformers` takes them: role, content, tool_calls, ...
  OrderedJson tools;                              ///< Null for none.
  OrderedJson variables = OrderedJson::object();  ///< Further ones for the template, such as `enable_thinking`.
};

struct LearntTokens {
  TokenIds ids;
  std::vector<bool> is_learnt;
};

/// A tokenizer's chat template, applied as `transformers` applies it. It may be used from several threads.
/// What is wrong with one conversation is thrown as BadValue, to which the caller adds the row.
class ChatTemplate {
 public:
  /// Whether its files have chat_template.jinja, or else `chat_template` in tokenizer_config.json.
  static bool exists_in(const Tokenizer& tokenizer);

  /// Throws if the template is outside the subset of Jinja that is implemented. `place` is for errors.
  ChatTemplate(TokenizerPtr tokenizer, const std::string& place);

  std::string render(const Conversation& conversation, bool add_generation_prompt) const;

  /// The ids after which the model answers. Throws if the template leaves out a message, a tool call or the tools.
  TokenIds prompt(const Conversation& conversation) const;

  /// The whole conversation. The assistant's turns from that message on are learnt, with their end tokens and without
  /// their headers. Throws as `prompt` does, and where a turn's bounds are not certain.
  LearntTokens encode(const Conversation& conversation, std::size_t first_learnt_message = 0) const;

  /// The token that ends an assistant's turn, so that generation can stop at it.
  std::optional<TokenId> end_of_turn() const;

 private:
  struct Variant;

  const Variant& variant_for(const Conversation& conversation) const;

  TokenizerPtr tokenizer_;
  std::shared_ptr<const Variant> default_;
  std::shared_ptr<const Variant> tool_use_;  ///< Null if the default takes tools too.
  std::string tool_use_error_;               ///< It stops only the conversations that have tools.
};

}  // namespace trainctl
