#pragma once

#include <string>
#include <string_view>

namespace trainctl {

struct TimmArchitecture;

// A name may be written in any of timm's ways: resnet18, resnet18.a1_in1k or hf-hub:timm/resnet18.a1_in1k.

bool is_built_in_timm_model(std::string_view name);
/// It must be built in.
const TimmArchitecture& timm_architecture(std::string_view name);

/// Without the owner and the tag.
std::string timm_architecture_name(std::string_view name);
/// The Hub id of the weights with its tag, or else of the usual ones. Empty if there are none.
std::string timm_weights_name(std::string_view name);

/// For one that is not built in: says so, and names the nearest that is.
std::string unknown_timm_name(std::string_view name);

}  // namespace trainctl
