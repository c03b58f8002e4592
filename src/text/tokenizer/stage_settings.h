#pragma once

#include <memory>

#include "base/error.h"
#include "base/json_text.h"
#include "text/tokenizer/pattern.h"
#include "text/unicode.h"

namespace trainctl {

// Settings that several stages of tokenizer.json share.

template <class T>
T setting_or(const nlohmann::json& stage, const char* key, T otherwise) {
  return member(stage, key).is_null() ? std::move(otherwise) : stage.at(key).get<T>();
}

inline std::shared_ptr<const Pattern> pattern_of(const nlohmann::json& stage) {
  const bool is_literal = stage.at("pattern").contains("String");
  return std::make_shared<Pattern>(stage.at("pattern").at(is_literal ? "String" : "Regex").get<std::string>(),
                                   is_literal);
}

/// Of a pre-tokenizer or a decoder.
struct MetaspaceSettings {
  explicit MetaspaceSettings(const nlohmann::json& stage)
      : replacement(stage.at("replacement").get<std::string>()),
        prepend_scheme(setting_or<std::string>(stage, "prepend_scheme",
                                               setting_or(stage, "add_prefix_space", true) ? "always" : "never")),
        splits(setting_or(stage, "split", true)) {
    if (replacement.empty() || first_character(replacement).bytes != replacement) {
      throw BadValue("Metaspace with the replacement ", in_quotes(replacement));
    }
    if (!is_among(prepend_scheme, {"always", "first", "never"})) throw BadValue("the prepend_scheme ", prepend_scheme);
  }

  std::string replacement;
  std::string prepend_scheme;
  bool splits;
};

}  // namespace trainctl
