#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/table_info.h"

namespace trainctl {

/// The members that a table adds to a checkpoint's preprocessing.
nlohmann::json table_to_json(const TableInfo& table);
TableInfo table_from_json(const nlohmann::json& preprocessing);

}  // namespace trainctl
