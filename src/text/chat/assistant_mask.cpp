// The usual way to find a turn is to render the conversation up to it and take the length. That fails for templates
// that rewrite earlier turns, or that close the whole text with a token. Here the renderer says where each message's
// own text lies, so only the template's text around it is left to divide. Before the message, what the generation
// prompt would supply is not learnt. After it, everything up to the end token is.

#include "text/chat/assistant_mask.h"

#include <algorithm>

#include "base/error.h"

namespace trainctl {
namespace {

constexpr std::string_view mask_remedy = "; mark the assistant's text in the template with {% generation %}";

/// Where the text of one turn lies, and that of its neighbours. For a turn without text, `begin` is `next` and `end` is
/// `previous`.
struct TurnPlace {
  std::size_t previous = 0;  ///< The end of the text before it.
  std::size_t begin = 0;
  std::size_t end = 0;
  std::size_t next = 0;  ///< The start of the text after it.
  std::optional<std::size_t> previous_turn;

  bool has_text() const { return begin < end; }
};

bool has_turns_in_order(const RenderedChat& chat) {
  return std::ranges::is_sorted(chat.passages, {}, &ChatPassage::turn);
}

TurnPlace place_of_turn(const RenderedChat& chat, std::size_t turn) {
  const auto [first, last] = std::ranges::equal_range(chat.passages, turn, {}, &ChatPassage::turn);
  TurnPlace place;
  if (first != chat.passages.begin()) {
    place.previous = std::prev(first)->end;
    place.previous_turn = std::prev(first)->turn;
  }
  place.next = last == chat.passages.end() ? chat.text().size() : last->begin;
  place.begin = first == last ? place.next : first->begin;
  place.end = first == last ? place.previous : std::prev(last)->end;
  return place;
}

class AnswerFinder {
 public:
  AnswerFinder(ChatRenderer& renderer, const RenderedChat& whole, const TurnFormat& format, std::size_t message)
      : renderer_(renderer),
        text_(whole.text()),
        format_(format),
        message_(message),
        place_(place_of_turn(whole, renderer.turn_of(message))) {}

  jinja::ByteRange find() {
    if (renderer_.message(message_).contains("tool_responses")) refuse("where the tools' answers are, in");
    const std::size_t begin = find_begin();
    return {begin, find_end(place_.has_text() ? place_.end : begin)};
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    throw BadValue("the chat template does not show ", what, " message ", message_ + 1, mask_remedy);
  }

  bool is_last() const { return message_ + 1 == renderer_.message_count(); }

  /// The conversation up to this message, for the model to answer, or with this message as its last.
  std::pair<RenderedChat, TurnPlace> render_start(bool is_prompt) {
    RenderedChat chat = renderer_.render(is_prompt ? message_ : message_ + 1, is_prompt);
    if (!has_turns_in_order(chat)) refuse("the bounds of");
    const TurnPlace place = place_of_turn(chat, renderer_.turn_of(message_));
    return {std::move(chat), place};
  }

  std::size_t find_begin() {
    const std::string& header = format_.header;
    const std::string_view gap = text_.substr(place_.previous, place_.begin - place_.previous);
    if (place_.has_text() && !header.empty() && gap.ends_with(header)) return place_.begin;

    const auto [prompt, in_prompt] = render_start(true);
    if (in_prompt.previous_turn != place_.previous_turn) refuse("the start of");
    const std::string_view cue = prompt.text().substr(in_prompt.previous);
    std::size_t shared = shared_start(cue, gap);
    const std::size_t header_at = header.empty() ? std::string_view::npos : cue.rfind(header);
    const bool is_past_header = header_at != std::string_view::npos && header_at + header.size() <= shared;
    const bool is_gap_supplied = place_.has_text() && shared == gap.size();
    if (shared < cue.size() && !is_gap_supplied && !is_past_header) refuse("the start of");
    // Tokenizers join line breaks, and the token that holds the prompt's is not the model's to write.
    while (shared > 0 && gap.substr(shared - 1).starts_with("\n\n")) ++shared;
    return place_.previous + shared;
  }

  /// The size of the end token that `text` starts with, or zero.
  std::size_t end_token_size(std::string_view text) const {
    const auto found = std::ranges::find_if(format_.end_tokens, [&](const auto& end) { return text.starts_with(end); });
    return found == format_.end_tokens.end() ? 0 : found->size();
  }

  std::size_t find_end(std::size_t from) {
    const std::string_view gap = text_.substr(from, place_.next - from);
    if (!is_last() && end_token_size(gap) > 0) return after_end_token(from);

    // Were it the last message, this would follow its text.
    std::string closing(gap);
    if (!is_last() && place_.has_text()) {
      const auto [shorter, in_shorter] = render_start(false);
      closing = shorter.text().substr(in_shorter.end);
    }
    std::size_t token_at = std::string_view::npos;
    for (const std::string& token : format_.end_tokens) token_at = std::min(token_at, closing.find(token));
    if (is_last() && !format_.end_tokens.empty() && closing.find(format_.end_tokens[0]) != std::string_view::npos) {
      token_at = closing.find(format_.end_tokens[0]);
    }
    if (trim(closing).empty() || !gap.starts_with(closing.substr(0, token_at))) refuse("the end of");
    if (token_at != std::string_view::npos) return after_end_token(from + token_at);
    // A tool call may have an end token of its own.
    if (!is_last() && !place_.has_text()) refuse("the end of");
    return from + closing.size();
  }

  /// With the line breaks after it, and a closing end-of-sequence token, as in TRL's templates for training.
  std::size_t after_end_token(std::size_t token_at) const {
    const std::size_t size = end_token_size(text_.substr(token_at, place_.next - token_at));
    if (size == 0) refuse("the end of");
    const std::size_t end = std::min(text_.find_first_not_of('\n', token_at + size), place_.next);
    return is_last() && text_.substr(end) == format_.eos_token ? text_.size() : end;
  }

  ChatRenderer& renderer_;
  std::string_view text_;
  const TurnFormat& format_;
  std::size_t message_;
  TurnPlace place_;
};

}  // namespace

std::vector<jinja::ByteRange> marked_answers(const ChatRenderer& renderer, const RenderedChat& whole,
                                             std::size_t first_message) {
  if (whole.output.has_misplaced_generation) {
    throw BadValue("the chat template has {% generation %} within a macro or another block, where transformers marks ",
                   "other text; move it out");
  }
  while (first_message < renderer.message_count() && !renderer.is_assistants(first_message)) ++first_message;
  if (first_message >= renderer.message_count()) return {};
  const std::size_t turn = renderer.turn_of(first_message);
  std::vector<jinja::ByteRange> blocks = whole.output.generated;
  if (turn == 1) return blocks;

  const TurnPlace place = has_turns_in_order(whole) ? place_of_turn(whole, turn) : TurnPlace();
  std::erase_if(blocks, [&](const jinja::ByteRange& block) {
    const bool is_earlier = block.begin < place.previous;
    // A block between two texts is this turn's only if a user or a tool has spoken since the last answer.
    const bool is_certain = is_earlier
                                ? block.end <= place.begin
                                : place.previous_turn == turn - 1 || (place.has_text() && block.end > place.begin);
    if (!is_certain && block.begin < block.end) {
      throw BadValue("the chat template does not part message ", first_message + 1,
                     " from the assistant's earlier ones; put a user's message before it");
    }
    return is_earlier;
  });
  return blocks;
}

std::vector<jinja::ByteRange> derived_answers(ChatRenderer& renderer, const RenderedChat& whole,
                                              const TurnFormat& format, std::size_t first_message) {
  if (!format.flaw.empty()) {
    throw BadValue("the chat template does not show what to learn, as ", format.flaw, mask_remedy);
  }
  if (!has_turns_in_order(whole)) throw BadValue("the chat template changes the order of the messages", mask_remedy);
  std::vector<jinja::ByteRange> answers;
  for (std::size_t message = first_message; message < renderer.message_count(); ++message) {
    if (renderer.is_assistants(message)) answers.push_back(AnswerFinder(renderer, whole, format, message).find());
  }
  return answers;
}

}  // namespace trainctl
