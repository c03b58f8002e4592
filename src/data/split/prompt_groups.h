#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "text/tokenizer/word_model.h"

namespace trainctl {

/// A conversation's tokens, and how many of them come before its last answer.
struct PromptedRow {
  TokenIds ids;
  std::size_t prompt_length = 0;
};

/// A group for each row, so that no prompt is both trained on and held out. Rows are of one group if one starts with
/// the other's prompt: several answers to one question, or a log that has a row for each turn. A prompt that a large
/// part of the rows share is no particular question, and those rows get 0.
std::vector<std::uint64_t> groups_by_prompt(std::size_t count, const std::function<PromptedRow(std::size_t)>& row_at);

}  // namespace trainctl
