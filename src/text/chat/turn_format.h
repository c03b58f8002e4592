#pragma once

#include "text/chat/chat_renderer.h"

namespace trainctl {

/// How a template opens and closes the assistant's turns.
struct TurnFormat {
  /// What the generation prompt and earlier turns have in common, such as `<|im_start|>assistant\n`. It is empty where
  /// the user's turn ends with the cue, as in `[/INST]`.
  std::string header;
  std::optional<TokenId> end_of_turn;
  /// The text of that token, and of the one that stands for it in earlier turns, if that is another.
  std::vector<std::string> end_tokens;
  std::string eos_token;
  /// Why no mask can be derived; empty if one can.
  std::string flaw;
};

/// Reads it off a sample of two questions and their answers. Throws BadValue if the template does not take that.
TurnFormat read_turn_format(ChatRenderer& sample, const Tokenizer& tokenizer);

/// How many bytes two texts start with alike. If they then part, it goes back to the end of the last word or tag.
std::size_t shared_start(std::string_view first, std::string_view second);

}  // namespace trainctl
