#pragma once

#include "config/codec.h"

namespace trainctl {

enum class UpsamplingMode : std::uint8_t { nearest, bilinear };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<UpsamplingMode> = {"nearest", "bilinear"};

}  // namespace trainctl
