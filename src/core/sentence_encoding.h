#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/codec.h"

namespace trainctl {

/// As sentence-transformers names them, and in the order in which its older files join them.
enum class Pooling : std::uint8_t { cls, max, mean, mean_sqrt_len_tokens, weightedmean, lasttoken };
template <>
inline constexpr std::array<std::string_view, 6> enum_names<Pooling> = {
    "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"};

/// What a recipe changes in a model's SentenceEncoding.
struct SentenceKeys {
  std::optional<Pooling> pooling;
  std::optional<bool> normalize;
  std::optional<std::string> prompt;
  std::optional<std::string> query_prompt;
  std::optional<std::string> document_prompt;
};

/// How a text becomes a vector.
struct SentenceEncoding {
  std::vector<Pooling> pooling;  ///< Their results are joined.
  bool normalizes = true;
  bool pools_prompt = true;
  bool lowercases = false;
  bool compares_by_dot = false;  ///< Otherwise by cosine.
  /// What is put before a text, by name. `query` and `document` are for the two sides of a pair.
  std::map<std::string, std::string> prompts;
  std::string default_prompt_name;

  /// Empty if there is none of that name.
  std::string prompt(const std::string& name) const { return prompts.contains(name) ? prompts.at(name) : ""; }

  SentenceEncoding with(const SentenceKeys& keys) const {
    SentenceEncoding changed = *this;
    if (keys.pooling) changed.pooling = {*keys.pooling};
    changed.normalizes = keys.normalize.value_or(normalizes);
    if (keys.prompt) {
      changed.default_prompt_name = "default";
      for (const char* name : {"default", "query", "document"}) changed.prompts[name] = *keys.prompt;
    }
    if (keys.query_prompt) changed.prompts["query"] = *keys.query_prompt;
    if (keys.document_prompt) changed.prompts["document"] = *keys.document_prompt;
    return changed;
  }

  bool operator==(const SentenceEncoding&) const = default;
};

/// What a model's files say of it.
struct SentenceModel {
  SentenceEncoding encoding;
  std::optional<std::int64_t> max_length;
};

}  // namespace trainctl
