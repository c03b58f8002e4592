#pragma once

#include <optional>
#include <string_view>

#include "base/json_text.h"

namespace trainctl {

/// A list or an object in a text cell: as JSON, or as Python prints it, which is what pandas writes into CSV.
/// Nothing if it is neither.
std::optional<OrderedJson> parse_literal(std::string_view text);

}  // namespace trainctl
