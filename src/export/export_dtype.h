#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "config/codec.h"

namespace trainctl {

/// The type of an export's weights.
enum class ExportDtype : std::uint8_t { fp32, fp16, bf16 };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<ExportDtype> = {"fp32", "fp16", "bf16"};

}  // namespace trainctl
