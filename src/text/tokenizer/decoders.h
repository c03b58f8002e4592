#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace trainctl {

/// The decoders of tokenizer.json, as a function of a single token, so that generation can print each as it comes.
class TokenDecoder {
 public:
  /// Appends a decoder. Throws BadValue for one that is not implemented.
  void add(const std::string& type, const nlohmann::json& stage);

  std::string bytes_of(std::string token, bool is_added) const;
  bool strips_leading_space() const { return strips_leading_space_; }

 private:
  struct Step {
    enum class Kind : std::uint8_t { byte_level, word_piece, replace, byte_fallback };

    Kind kind;
    std::string from;
    std::string to;
  };

  std::vector<Step> steps_;
  bool is_fused_ = false;  ///< Later decoders see the whole text, and not each token.
  bool strips_leading_space_ = false;
};

}  // namespace trainctl
