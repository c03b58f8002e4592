#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace trainctl {

// These classes of `transformers` keep the vocabulary of tokenizer.json, and build the other stages themselves. Each
// function changes `stages`, the contents of that file, in the same way.

inline constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

void set_llama_stages(nlohmann::json& stages, bool adds_prefix_space, bool is_legacy);
void set_gemma_stages(nlohmann::json& stages, const std::string& unknown_token);
void set_qwen2_stages(nlohmann::json& stages, bool adds_prefix_space);
/// T5's and XLM-RoBERTa's, but for the post-processor.
void set_unigram_stages(nlohmann::json& stages, int unknown_id, bool adds_prefix_space);

/// The stages of a `Sequence`, whose key for them is `list`; or the stage alone; or none for null.
nlohmann::json stages_in(const nlohmann::json& stage, const char* list);

}  // namespace trainctl
