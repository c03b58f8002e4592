#pragma once

#include "config/codec.h"

namespace trainctl {

enum class Loss : std::uint8_t { cross_entropy, binary_cross_entropy, mse, mae, huber };
template <>
inline constexpr std::array<std::string_view, 5> enum_names<Loss> = {"cross_entropy", "binary_cross_entropy", "mse",
                                                                     "mae", "huber"};

}  // namespace trainctl
