#include "metrics/merging.h"

#include <ATen/ops/from_blob.h>

#include <set>
#include <utility>

#include "base/text.h"
#include "distributed/comm/group.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"

namespace trainctl {
namespace {

template <class T>
void concatenate_over_ranks(std::vector<T>& values) {
  const std::string all =
      join(dist::all_gather_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}), "");
  values.resize(all.size() / sizeof(T));
  all.copy(reinterpret_cast<char*>(values.data()), all.size());
}

/// The names of a state's parts.
struct Layout {
  std::set<std::string> sums;
  std::map<std::string, std::size_t> sums_by_output;
  std::set<std::string> samples;
  std::set<std::string> keys;
};

/// A rank that has seen no outputs has no state.
Layout layout_of_all_ranks(const MetricState& state) {
  std::string own;
  for (const auto& [name, sum] : state.sums) own += cat("sum ", name, '\n');
  for (const auto& [name, sums] : state.sums_by_output) own += cat("by_output ", name, ' ', sums.size(), '\n');
  for (const auto& [name, samples] : state.samples) own += cat("samples ", name, '\n');
  for (const auto& [name, keys] : state.keys) own += cat("keys ", name, '\n');

  Layout layout;
  for (const std::string& line : split(join(dist::all_gather_bytes(own), ""), "\n")) {
    if (line.empty()) continue;
    const std::vector<std::string> words = split(line, " ");
    if (words[0] == "sum") layout.sums.insert(words[1]);
    if (words[0] == "by_output") layout.sums_by_output[words[1]] = std::stoul(words[2]);
    if (words[0] == "samples") layout.samples.insert(words[1]);
    if (words[0] == "keys") layout.keys.insert(words[1]);
  }
  return layout;
}

}  // namespace

void merge_over_ranks(MetricState& state) {
  if (!dist::is_distributed()) return;
  const Layout layout = layout_of_all_ranks(state);

  // They are added in the order of the ranks, so that every rank gets the same bits.
  std::vector<double> sums;
  sums.reserve(layout.sums.size());
  for (const std::string& name : layout.sums) sums.push_back(std::exchange(state.sums[name], 0));
  concatenate_over_ranks(sums);
  for (auto sum = sums.begin(); sum != sums.end();) {
    for (const std::string& name : layout.sums) state.sums[name] += *sum++;
  }

  for (const auto& [name, size] : layout.sums_by_output) {
    std::vector<double>& values = state.sums_by_output[name];
    values.resize(size);
    dist::world().all_reduce(at::from_blob(values.data(), {std::ssize(values)}, at::kDouble))();
  }
  for (const std::string& name : layout.samples) concatenate_over_ranks(state.samples[name]);
  for (const std::string& name : layout.keys) concatenate_over_ranks(state.keys[name]);
}

}  // namespace trainctl
