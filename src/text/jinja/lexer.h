#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl::jinja {

struct Token {
  enum class Kind : std::uint8_t {
    data,  ///< Text between tags.
    print_begin,
    block_begin,
    tag_end,
    name,
    string,  ///< With its escapes resolved.
    integer,
    real,
    symbol,
    end,
  };

  Kind kind = Kind::end;
  std::string text;
  int line = 0;
};

/// With Jinja's `trim_blocks` and `lstrip_blocks`. The last token is `end`. `line` follows the work, for errors.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace trainctl::jinja
