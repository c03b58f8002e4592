#include "data/table/queries.h"

#include <bit>
#include <unordered_map>

#include "io/files/digest.h"
#include "io/tabular/cell_values.h"

namespace trainctl {

std::int64_t query_key(const TableRows& rows, std::int64_t index) {
  return std::bit_cast<std::int64_t>(xxh3_bits(folded(rows.texts(index)[0])));
}

DataIdentity identify_by_query(const TableRows& rows) {
  DataIdentity identity = rows.identify();
  if (!identity.groups.empty() || !identity.times.empty()) return identity;
  for (std::int64_t index = 0; index < rows.size(); ++index) {
    identity.groups.push_back(std::bit_cast<std::uint64_t>(query_key(rows, index)));
  }
  return identity;
}

void require_something_to_rank(const TableRows& rows, const fs::path& file) {
  const std::vector<TableColumn>& texts = rows.plan().texts;
  if (texts.size() != 2) throw BadKey("text", "reranking needs two columns; name the query's, and then the passage's");
  std::unordered_map<std::int64_t, double> first_label;
  for (std::int64_t index = 0; index < rows.size(); ++index) {
    const double label = rows.target(index);
    if (first_label.try_emplace(query_key(rows, index), label).first->second != label) return;
  }
  throw BadKey("text", file, " has no ", texts[0].name,
               " with passages of different relevance; name the query's column first, or for single pairs set "
               "objective: classification");
}

}  // namespace trainctl
