#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// One pass over a text. It may be used from several threads.
struct Normaliser {
  std::function<std::string(std::string_view)> apply;
  /// It changes only the start of a text, and so leaves one alone that continues another.
  bool is_for_start = false;
};

/// The passes of one normalizer of tokenizer.json. Throws BadValue for one that is not implemented.
std::vector<Normaliser> read_normaliser(const std::string& type, const nlohmann::json& stage);

}  // namespace trainctl
