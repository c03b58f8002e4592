#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trainctl {

/// How 01/02/2024 is meant.
enum class DateOrder : std::uint8_t { day_first, month_first };

/// Days since 1970, with the time of day and its zone if the text has them. `order` is for 31/01/2024, 1/31/24 and
/// 31-01-2024. These are read in any case: 2024-01-31, 2024/01/31, 31.01.2024, 31 Jan 2024 and January 31, 2024.
std::optional<double> read_date(std::string_view text, DateOrder order);

/// In ISO 8601.
std::string date_text(double days);

}  // namespace trainctl
