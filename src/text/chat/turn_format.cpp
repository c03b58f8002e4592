#include "text/chat/turn_format.h"

#include <algorithm>

#include "base/error.h"

namespace trainctl {
namespace {

/// The template's own text between that turn's text and the next.
std::string_view text_after_turn(const RenderedChat& chat, std::size_t turn) {
  const auto is_in_turn = [&](const ChatPassage& passage) { return passage.turn == turn; };
  const auto last = std::find_if(chat.passages.rbegin(), chat.passages.rend(), is_in_turn);
  if (last == chat.passages.rend()) throw BadValue("it leaves out a question or an answer");
  const std::size_t end = last == chat.passages.rbegin() ? chat.text().size() : last.base()->begin;
  return chat.text().substr(last->end, end - last->end);
}

/// If no token is special, a lone one counts as such.
TokenIds special_tokens_in(std::string_view text, const Tokenizer& tokenizer) {
  TokenIds ids = tokenizer.encode(text);
  std::erase_if(ids, [&](TokenId id) { return !tokenizer.is_special(id) && id != tokenizer.special().end; });
  if (!ids.empty()) return ids;
  ids = tokenizer.encode(trim(text));
  return ids.size() == 1 ? ids : TokenIds();
}

/// `in_last` and `in_earlier` are the special tokens after the last answer and after an earlier one.
TokenIds end_tokens_among(const TokenIds& in_last, const TokenIds& in_earlier, std::optional<TokenId> eos,
                          bool obeys_prompt_flag) {
  if (in_last.empty()) return {};
  const auto rest = std::ranges::mismatch(in_last, in_earlier).in1;
  if (rest == in_last.begin()) return in_earlier.empty() ? TokenIds{in_last[0]} : TokenIds{in_last[0], in_earlier[0]};
  if (std::find(in_last.begin(), rest, eos) != rest) return {*eos};
  // A template that ignores `add_generation_prompt` may always add the prompt, whose tokens end nothing.
  return {obeys_prompt_flag ? *(rest - 1) : in_last[0]};
}

}  // namespace

std::size_t shared_start(std::string_view first, std::string_view second) {
  const auto size = static_cast<std::size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
  if (size == first.size() || size == second.size()) return size;
  return first.substr(0, size).find_last_of(" \n>]") + 1;
}

TurnFormat read_turn_format(ChatRenderer& sample, const Tokenizer& tokenizer) {
  const std::size_t first_answer = sample.message_count() - 3;
  const RenderedChat whole = sample.render(sample.message_count(), false);
  const RenderedChat question = sample.render(first_answer, false);
  const RenderedChat prompt = sample.render(first_answer, true);
  TurnFormat format;

  const std::string_view cue = text_after_turn(prompt, 0);
  const std::string_view before_answer = text_after_turn(whole, 0);
  const std::size_t begin = shared_start(cue, text_after_turn(question, 0));
  const std::size_t end = shared_start(cue, before_answer);
  if (begin < end && !trim(cue.substr(begin, end - begin)).empty()) {
    format.header = cue.substr(begin, end - begin);
  } else if (!trim(before_answer.substr(end)).empty()) {
    format.flaw = "its generation prompt lacks the header of the assistant's turns";
  }

  const std::optional<TokenId> eos = tokenizer.special().end;
  if (eos) format.eos_token = tokenizer.bytes_of(*eos);
  const std::string_view closing = text_after_turn(whole, 3);
  const TokenIds ends =
      end_tokens_among(special_tokens_in(closing, tokenizer), special_tokens_in(text_after_turn(whole, 1), tokenizer),
                       eos, !format.header.empty());
  if (!ends.empty()) format.end_of_turn = ends[0];
  for (const TokenId id : ends) format.end_tokens.emplace_back(trim(tokenizer.bytes_of(id)));
  std::erase(format.end_tokens, "");
  if (trim(closing).empty()) {
    format.flaw = "it ends the assistant's last turn with no token, so a model would not learn to stop";
  } else if (ends.empty() && !text_after_turn(whole, 1).starts_with(closing)) {
    format.flaw = "it ends the assistant's turns in several ways, and with no special token";
  }
  return format;
}

}  // namespace trainctl
