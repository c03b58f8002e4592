#include "data/split/prompt_groups.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/data_identity.h"
#include "data/split/key_index.h"
#include "data/split/union_find.h"

namespace trainctl {

std::vector<std::uint64_t> groups_by_prompt(std::size_t count, const std::function<PromptedRow(std::size_t)>& row_at) {
  const auto extended = [](std::uint64_t hash, TokenId id) {
    return hash_with(hash + 1, static_cast<std::uint64_t>(id));
  };
  std::vector<std::uint64_t> prompts(count);
  KeyIndex first_with_prompt(count);
  for (std::size_t i = 0; i < count; ++i) {
    const PromptedRow row = row_at(i);
    for (const TokenId id : std::span(row.ids).first(row.prompt_length)) prompts[i] = extended(prompts[i], id);
    first_with_prompt.find_or_add(prompts[i], i);
  }

  // A union-find. The root has the least hash, so a group keeps its name in any order of the rows.
  std::vector<std::size_t> roots(count);
  std::iota(roots.begin(), roots.end(), 0);
  for (std::size_t i = 0; i < count; ++i) {
    const PromptedRow row = row_at(i);
    std::uint64_t start = 0;
    for (const TokenId id : std::span(row.ids).first(row.prompt_length)) {
      start = extended(start, id);
      const std::optional<std::size_t> other = first_with_prompt.find(start);
      if (!other) continue;
      std::size_t least = find_root(roots, i);
      std::size_t joined = find_root(roots, *other);
      if (prompts[joined] < prompts[least]) std::swap(least, joined);
      roots[joined] = least;
    }
  }

  std::vector<std::size_t> sizes(count);
  for (std::size_t i = 0; i < count; ++i) ++sizes[find_root(roots, i)];
  const std::size_t largest = std::max(count / 20, std::clamp<std::size_t>(count / 4, 1, 32));
  std::vector<std::uint64_t> groups(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t root = find_root(roots, i);
    groups[i] = sizes[root] <= largest ? prompts[root] : 0;
  }
  return groups;
}

}  // namespace trainctl
