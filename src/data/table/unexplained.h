#pragma once

#include "data/table/table_rows.h"

namespace trainctl {

/// The errors of guessing each row's target from one input alone, as a share of those of a constant guess. Each row is
/// guessed from the others. Blanks count only if they help. It is 1 if the table is too small to tell.
double unexplained_share(const TableRows& rows, std::size_t input, std::size_t part);

/// Whether the input is an id, such as a patient's, whose rows mostly share a target.
bool groups_tell_target(const TableRows& rows, std::size_t input);

}  // namespace trainctl
