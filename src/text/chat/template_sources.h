#pragma once

#include "text/tokenizer/tokenizer.h"

namespace trainctl {

/// The same tokenizer with another chat template. `name` is `simple`, a Jinja file, or a folder or Hub id whose
/// tokenizer has one. Throws BadValue if there is none.
TokenizerPtr with_chat_template(const Tokenizer& tokenizer, const std::string& name);

}  // namespace trainctl
