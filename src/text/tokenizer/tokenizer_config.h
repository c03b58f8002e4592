#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace trainctl {

/// The class of `transformers` that takes tokenizer.json as it stands.
inline constexpr const char* plain_tokenizer_class = "PreTrainedTokenizerFast";

/// The files that `AutoTokenizer` reads. One that is absent is an empty object.
struct TokenizerSource {
  enum class Origin : std::uint8_t {
    folder,
    file,        ///< The user has named tokenizer.json itself, so no class may change its stages.
    vocabulary,  ///< The stages are made from a bare vocabulary, and the class must complete them.
  };

  nlohmann::json stages;  ///< tokenizer.json
  Origin origin = Origin::folder;
  nlohmann::json config = nlohmann::json::object();          ///< tokenizer_config.json
  nlohmann::json special_tokens = nlohmann::json::object();  ///< special_tokens_map.json
  nlohmann::json added_tokens = nlohmann::json::object();    ///< added_tokens.json
  nlohmann::json model_config = nlohmann::json::object();    ///< config.json
};

/// Writes into `stages` what the tokenizer's class and the other files would change, so that those alone give Python's
/// ids. `config` is completed so that Python needs no third file. Throws for a class or a key that is not implemented.
void apply_tokenizer_config(TokenizerSource& source, const std::string& place);

}  // namespace trainctl
