#include "core/dataset.h"

#include <numeric>

#include "base/machine.h"

namespace trainctl {

SampleOrder Dataset::shuffled(std::int64_t count, RandomKey key) const {
  require_memory(8 * static_cast<double>(count), "the order of the samples", "use fewer samples");
  std::vector<std::int64_t> order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  key.shuffle(order);
  return listed_order(std::move(order));
}

SampleOrder listed_order(std::vector<std::int64_t> indices) {
  const auto shared = std::make_shared<const std::vector<std::int64_t>>(std::move(indices));
  return [shared](std::int64_t position) { return (*shared)[static_cast<std::size_t>(position)]; };
}

}  // namespace trainctl
