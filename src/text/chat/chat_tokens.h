#pragma once

#include "text/chat/chat_corpus.h"
#include "text/corpus/token_file.h"

namespace trainctl {

/// It is set in the stored id of a token that is given, and not learnt.
inline constexpr TokenId given_token_mark = 1 << 30;

/// The conversations as marked tokens, from the cache if they are there. Each is a record, and a preference is two:
/// the chosen one, and then the rejected one. Without `uses_template`, a preference's texts are joined as they are.
std::shared_ptr<const TokenFile> tokenise_chats(const ChatCorpus& corpus, const TokenizerPtr& tokenizer,
                                                bool uses_template);

}  // namespace trainctl
