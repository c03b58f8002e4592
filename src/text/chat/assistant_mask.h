#pragma once

#include "text/chat/turn_format.h"

namespace trainctl {

/// The bytes of `whole` that the assistant writes, in its messages from `first_message` on. They are the template's
/// `{% generation %}` blocks.
std::vector<jinja::ByteRange> marked_answers(const ChatRenderer& renderer, const RenderedChat& whole,
                                             std::size_t first_message);

/// The same for a template without such blocks. Throws BadValue where a turn's bounds are not certain.
std::vector<jinja::ByteRange> derived_answers(ChatRenderer& renderer, const RenderedChat& whole,
                                              const TurnFormat& format, std::size_t first_message);

}  // namespace trainctl
