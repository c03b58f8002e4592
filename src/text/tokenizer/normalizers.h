#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/alignment.h"

namespace trainctl {

/// One pass over a text. It notes its changes in `alignment`, unless that is null. It may be used from several threads.
using TextRewrite = std::function<std::string(std::string_view text, Alignment* alignment)>;

struct Normaliser {
  TextRewrite apply;
  /// It changes only the start of a text, and so leaves one alone that continues another.
  bool is_for_start = false;
};

/// The passes of one normalizer of tokenizer.json. Throws BadValue for one that is not implemented.
std::vector<Normaliser> read_normaliser(const std::string& type, const nlohmann::json& stage);

/// As in `tokenizers`, the prefix counts as a part of the first character. An empty text stays empty.
std::string with_prefix(std::string_view text, std::string_view prefix, Alignment* alignment);

}  // namespace trainctl
