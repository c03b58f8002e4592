#pragma once

#include <cstddef>
#include <vector>

namespace trainctl {

/// The root of a member's set, where each entry of `parents` names a member of the same set and a root names itself.
inline std::size_t find_root(std::vector<std::size_t>& parents, std::size_t member) {
  while (parents[member] != member) {
    parents[member] = parents[parents[member]];  // Path halving.
    member = parents[member];
  }
  return member;
}

}  // namespace trainctl
