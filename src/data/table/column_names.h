#pragma once

#include <string>

namespace trainctl {

// What a column's name suggests.

bool is_named_like_id(const std::string& name);
/// An id or a code, whose numbers are no quantities.
bool is_named_like_code(const std::string& name);
/// An id, or one who has several rows, such as a patient.
bool is_named_like_group(const std::string& name);
bool is_named_like_classes(const std::string& name);
/// Such as `y`, which says nothing of what it holds.
bool is_named_like_any_target(const std::string& name);
bool is_named_like_date(const std::string& name);
/// A date, or a count of time such as a year.
bool is_named_like_time(const std::string& name);

}  // namespace trainctl
