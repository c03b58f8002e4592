#pragma once

#include "config/codec.h"

namespace trainctl {

/// The value of `--device`, in the commands that take no recipe.
enum class DeviceRequest : std::uint8_t { cpu, gpu, automatic };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<DeviceRequest> = {"cpu", "gpu", "auto"};

}  // namespace trainctl
