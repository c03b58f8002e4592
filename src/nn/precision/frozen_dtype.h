#pragma once

#include "config/fields.h"

namespace trainctl {

enum class FrozenDtype : std::uint8_t { fp32, bf16, int8, nf4 };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<FrozenDtype> = {"fp32", "bf16", "int8", "nf4"};

}  // namespace trainctl
