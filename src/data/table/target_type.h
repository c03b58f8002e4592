#pragma once

#include "data/table/table_survey.h"

namespace trainctl {

/// Whether a target holds classes or numbers. Throws BadKey if it holds neither, or if it could be either.
ColumnType target_type(const std::string& name, const ColumnSurvey& column);

}  // namespace trainctl
