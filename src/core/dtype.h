#pragma once

#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace trainctl {

/// LibTorch's types under the names that safetensors gives them.
inline constexpr std::array<std::pair<std::string_view, c10::ScalarType>, 13> dtypes = {{{"F32", c10::kFloat},
                                                                                         {"F64", c10::kDouble},
                                                                                         {"F16", c10::kHalf},
                                                                                         {"BF16", c10::kBFloat16},
                                                                                         {"I64", c10::kLong},
                                                                                         {"I32", c10::kInt},
                                                                                         {"I16", c10::kShort},
                                                                                         {"I8", c10::kChar},
                                                                                         {"U64", c10::kUInt64},
                                                                                         {"U32", c10::kUInt32},
                                                                                         {"U16", c10::kUInt16},
                                                                                         {"U8", c10::kByte},
                                                                                         {"BOOL", c10::kBool}}};

inline std::optional<c10::ScalarType> scalar_type_named(std::string_view name) {
  const auto* found = std::ranges::find(dtypes, name, [](const auto& dtype) { return dtype.first; });
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

/// The type must be one of `dtypes`.
inline std::string_view dtype_name(c10::ScalarType type) {
  return std::ranges::find(dtypes, type, [](const auto& dtype) { return dtype.second; })->first;
}

}  // namespace trainctl
