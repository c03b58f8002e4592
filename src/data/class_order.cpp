#include "data/class_order.h"

#include <algorithm>

namespace trainctl {

std::vector<std::string> classes_for_model(std::vector<std::string> found, const ModelNeeds& needs) {
  return std::ranges::is_permutation(found, needs.head_classes) ? needs.head_classes : std::move(found);
}

}  // namespace trainctl
