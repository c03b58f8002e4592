#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/tabular/cell_values.h"

namespace trainctl {

/// Finds a column or a class among many: by exactly its name, or else by that name but for case and spaces.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names = {}) {
    for (std::size_t position = 0; position < names.size(); ++position) {
      exact_.try_emplace(names[position], position);
      folded_.try_emplace(folded(names[position]), position);
    }
  }

  std::optional<std::size_t> find(const std::string& name) const {
    if (const auto entry = exact_.find(name); entry != exact_.end()) return entry->second;
    const auto entry = folded_.find(folded(name));
    return entry == folded_.end() ? std::nullopt : std::optional(entry->second);
  }

 private:
  std::unordered_map<std::string, std::size_t> exact_;
  std::unordered_map<std::string, std::size_t> folded_;
};

}  // namespace trainctl
