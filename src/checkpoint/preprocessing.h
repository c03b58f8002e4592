#pragma once

#include <string>

#include "core/data_info.h"

namespace trainctl {

/// As a checkpoint's metadata and `export` write it. docs/exporting.md lists the fields.
std::string preprocessing_to_json(const DataInfo& data, int indent = -1);

/// Throws std::out_of_range or one of nlohmann's exceptions if the text is damaged or contradicts itself.
DataInfo preprocessing_from_json(const std::string& text);

}  // namespace trainctl
