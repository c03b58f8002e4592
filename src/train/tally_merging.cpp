#include "train/tally_merging.h"

#include <ATen/ops/from_blob.h>

#include <cstring>

#include "base/text.h"
#include "distributed/comm/group.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"

namespace trainctl {

namespace {

template <class T>
void join_over_ranks(std::vector<T>& values) {
  const std::string all =
      join(dist::from_all_ranks({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}), "");
  values.resize(all.size() / sizeof(T));
  all.copy(reinterpret_cast<char*>(values.data()), all.size());
}

/// A rank that has seen no outputs has none.
template <class T>
void sum_over_ranks(std::vector<T>& counts) {
  std::vector<std::size_t> sizes = {counts.size()};
  join_over_ranks(sizes);
  counts.resize(std::ranges::max(sizes));
  if (counts.empty()) return;
  dist::world().sum(at::from_blob(counts.data(), {std::ssize(counts)}, c10::CppTypeToScalarType<T>::value))();
}

}  // namespace

void merge_over_ranks(Tally& tally) {
  if (!dist::is_distributed()) return;
  std::vector<char> names;
  std::vector<double> sums;
  for (const auto& [name, sum] : std::exchange(tally.sums, {})) {
    names.insert(names.end(), name.c_str(), name.c_str() + name.size() + 1);
    sums.push_back(sum);
  }
  join_over_ranks(names);
  join_over_ranks(sums);
  const char* name = names.data();
  for (const double sum : sums) {
    tally.sums[name] += sum;
    name += std::strlen(name) + 1;
  }
  if (tally.counts_confusions) sum_over_ranks(tally.confusions);
  if (tally.wants_baseline || std::ranges::count(tally.wanted, "R2") > 0) sum_over_ranks(tally.by_output);
  if (tally.wants_baseline) join_over_ranks(tally.targets);
  if (std::ranges::none_of(tally.wanted, needs_every_sample)) return;
  join_over_ranks(tally.labels);
  join_over_ranks(tally.predicted);
  join_over_ranks(tally.values);
}

}  // namespace trainctl
