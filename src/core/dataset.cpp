#include "core/dataset.h"

#include <numeric>

#include "base/machine.h"

namespace trainctl {

SampleOrder Dataset::shuffled(std::int64_t count, RandomKey key) const {
  require_memory(8 * static_cast<double>(count), "the order of the samples", "use fewer samples");
  const auto order = std::make_shared<std::vector<std::int64_t>>(static_cast<std::size_t>(count));
  std::iota(order->begin(), order->end(), 0);
  key.shuffle(*order);
  return [order](std::int64_t position) { return (*order)[static_cast<std::size_t>(position)]; };
}

}  // namespace trainctl
