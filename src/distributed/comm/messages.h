#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainctl::dist {

// Plain values between all ranks. Each is a collective.

/// Gives every rank the value that rank 0 has.
void share(std::string& bytes);
void share(std::vector<std::int64_t>& numbers);
std::int64_t shared_number(std::int64_t number);

/// Every rank's bytes, in the order of the ranks.
std::vector<std::string> all_gather_bytes(const std::string& bytes);

bool on_any_rank(bool holds);

}  // namespace trainctl::dist
