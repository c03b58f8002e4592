#pragma once

#include "base/files.h"
#include "text/chat/chat_corpus.h"

namespace trainctl {

/// The prompts of a file: its lines, or its records without their last answers.
std::vector<ChatRecord> read_prompts(const fs::path& file, const std::optional<std::string>& field);

}  // namespace trainctl
